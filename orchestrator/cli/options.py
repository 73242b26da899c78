"""The options that several commands share."""

from typing import Annotated, Any

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.agent.metrics import ALL, METRICS
from benchfleet.agent.spans import seconds, share
from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase, parse_threads
from benchfleet.kernels.vector.target import LEVEL_NAMES
from benchfleet.orchestrator.cli.commands import Group
from benchfleet.orchestrator.model.options import (
    DEFAULT_PRECISION,
    Place,
    Profile,
    RunOptions,
    Selection,
)
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.opening import open_lab, require_database


def option(metavar: str | None, summary: str, *flags: str, **more: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=summary, **more)


def switch(flag: str, summary: str) -> Any:
    return typer.Option(flag, help=summary)


def _complete_case(incomplete: str) -> list[str]:
    """Complete a case's name up to the end of the segment that is being typed."""
    fitting = (name for name in catalog.names() if name.startswith(incomplete))
    return sorted({incomplete + name[len(incomplete) :].partition("/")[0] for name in fitting})


_DB = "sqlite:///FILE or postgresql://USER@HOST/NAME. "
_DB += (
    "Default: the server at $BENCHFLEET_URL, else $BENCHFLEET_DB, else SQLite in your data folder."
)
_METRICS = f"{', '.join(METRICS)} or {ALL}. It may be repeated."
_PATTERNS = "Case names, prefixes of whole segments, or globs."

Url = Annotated[str | None, option("URL", _DB)]
Style = Annotated[Format, option(None, "How to print the data.", "--format")]
Patterns = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATTERN]...", help=_PATTERNS, autocompletion=_complete_case),
]
Metrics = Annotated[list[str] | None, option("NAME", _METRICS, "--metric")]
Selector = Annotated[str, option("SELECTOR", "Which nodes: arch=aarch64,dotprod,rack=a", "--on")]
CaseTimeout = Annotated[str, option("TIME", "After it, a case has hung.")]
OfflineWait = Annotated[str, option("TIME", "For a node that is offline.")]
Local = Annotated[bool, switch("--local", "Measure here, even with a fleet.")]
NodeName = Annotated[str | None, option("NAME", "Names this machine. Default: the host's name.")]
BuiltIn = Annotated[bool, switch("--built-in", "The built-in suites, even in a project's folder.")]
Wait = Annotated[bool, option(None, "Follow the run, or only queue it on the fleet.")]


def _lab(db: Url = None) -> Lab:
    return open_lab(db)


def _database(db: Url = None) -> Lab:
    return Lab(db)


def _own_database(db: Url = None) -> Lab:
    require_database(db, "db")
    return Lab(db)


def _place(local: Local = False, node: NodeName = None) -> Place:
    return Place(local, node)


def _cases(patterns: Patterns = None, metrics: Metrics = None) -> Selection:
    names = (name.strip() for given in metrics or () for name in given.split(","))
    return Selection(patterns=tuple(patterns or ()), metrics=tuple(names))


Db = Annotated[Lab, Group(_lab)]  # A database, or a server.
ServedDb = Annotated[Lab, Group(_database)]
MaintainedDb = Annotated[Lab, Group(_own_database)]
Where = Annotated[Place, Group(_place)]
Cases = Annotated[Selection, Group(_cases)]


def _run_options(
    cases: Cases,
    selector: Selector = "",
    profile: Annotated[
        Profile, option(None, "The cases to run when no pattern is given.")
    ] = Profile.QUICK,
    threads: Annotated[str, option("1,4,all", "Thread counts.")] = "",
    isa: Annotated[
        str | None, option("LEVEL", f"{', '.join(LEVEL_NAMES)}. Default: each node's best.")
    ] = None,
    precision: Annotated[
        str, option("PERCENT", "A case with a wider interval gets more rounds.")
    ] = f"{DEFAULT_PRECISION:.0%}",
    time_limit: Annotated[
        str | None,
        option("TIME", "Add no such rounds after this time. Default: 48s for the quick profile."),
    ] = None,
    one_per_cpu: Annotated[bool, switch("--one-per-cpu", "One node of each kind of cpu.")] = False,
    timeout: CaseTimeout = "3m",
    offline_wait: OfflineWait = "10m",
) -> RunOptions:
    try:
        counts = tuple(parse_threads(part.strip()) for part in threads.split(",") if threads)
    except BadCase as error:
        raise BadInput(f"--threads: {error}") from None
    own: dict[str, Any] = {"selector": selector, "one_per_cpu": one_per_cpu}
    own |= {"case_timeout": seconds(timeout), "offline_wait": seconds(offline_wait)}
    own |= {"precision": share(precision), "time_limit": time_limit and seconds(time_limit)}
    return RunOptions(**vars(cases) | own, profile=profile, threads=counts, isa=isa)


Measuring = Annotated[RunOptions, Group(_run_options)]
