"""Options that several commands share, and their output."""

import sys
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.agent.spans import seconds
from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase, parse_threads
from benchfleet.kernels.vector.target import LEVEL_NAMES
from benchfleet.orchestrator.records import Profile, Request
from benchfleet.orchestrator.reports import sheet
from benchfleet.orchestrator.reports.sheet import Format, Sheet, printable_lines

DB_WAS_GIVEN = "BENCHFLEET_DB_WAS_GIVEN"  # Set once a --db has moved into the environment.

Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="URL",
        help="sqlite:///FILE or postgresql://USER@HOST/NAME. "
        "Default: $BENCHFLEET_DB, else SQLite in your data folder.",
    ),
]
Style = Annotated[Format, typer.Option("--format", help="How to print the data.")]


def _complete_case(incomplete: str) -> list[str]:
    """Up to the end of the segment that is being typed."""
    fitting = (it for it in catalog.names() if it.startswith(incomplete))
    return sorted({incomplete + it[len(incomplete) :].partition("/")[0] for it in fitting})


Patterns = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[PATTERN]...",
        help="Case names, prefixes of whole segments, or globs.",
        autocompletion=_complete_case,
    ),
]
Selector = Annotated[
    str, typer.Option("--on", metavar="SELECTOR", help="Which nodes: arch=aarch64,dotprod,rack=a")
]
ProfileOption = Annotated[Profile, typer.Option(help="The cases to run when no pattern is given.")]
ThreadCounts = Annotated[str, typer.Option(metavar="1,4,all", help="Thread counts.")]
Isa = Annotated[
    str | None,
    typer.Option(metavar="LEVEL", help=f"{', '.join(LEVEL_NAMES)}. Default: each node's best."),
]
OnePerCpu = Annotated[bool, typer.Option("--one-per-cpu", help="One node of each kind of cpu.")]
CaseTimeout = Annotated[str, typer.Option(metavar="TIME", help="After it, a case has hung.")]
OfflineWait = Annotated[str, typer.Option(metavar="TIME", help="For a node that is offline.")]

Local = Annotated[bool, typer.Option("--local", help="Measure here, even with a fleet.")]
NodeName = Annotated[
    str | None,
    typer.Option(
        "--node", metavar="NAME", help="This machine's name, such as a pool's. Default: the host's."
    ),
]
BuiltIn = Annotated[
    bool, typer.Option("--built-in", help="The built-in suites, even in a project's folder.")
]


def show(data: Sheet, style: Format) -> None:
    sheet.write(data, style, sys.stdout)


def say(text: str) -> None:
    """Everything but data goes to stderr."""
    sys.stdout.flush()
    print(printable_lines(text), file=sys.stderr, flush=True)


def group(summary: str, lister: Callable[..., None]) -> typer.Typer:
    """A command with subcommands. Without one it lists, as its subcommand `list` does."""
    app = typer.Typer(help=summary, rich_markup_mode=None)
    app.command("list")(lister)

    parameters = signature(lister).parameters

    def bare(context: typer.Context, **options: object) -> None:
        if context.invoked_subcommand is None:
            lister(**options)
        else:  # Options that stand before the subcommand count for it.
            defaults = {name: parameter.default for name, parameter in parameters.items()}
            given = {name: value for name, value in options.items() if value != defaults[name]}
            context.default_map = {context.invoked_subcommand: given}

    context = Parameter("context", Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
    setattr(bare, "__signature__", Signature([context, *parameters.values()]))  # noqa: B010
    bare.__annotations__ = {"context": typer.Context, **lister.__annotations__}
    app.callback(invoke_without_command=True)(bare)
    return app


def make_request(
    patterns: list[str] | None,
    selector: str,
    profile: Profile,
    threads: str,
    isa: str | None,
    one_per_cpu: bool,
    timeout: str,
    offline_wait: str,
) -> Request:
    try:
        counts = (
            tuple(parse_threads(part.strip()) for part in threads.split(",")) if threads else ()
        )
    except BadCase as error:
        raise BadInput(f"--threads: {error}") from None
    what = tuple(patterns or ()), profile, counts, isa
    return Request(*what, selector, one_per_cpu, (), seconds(timeout), seconds(offline_wait))
