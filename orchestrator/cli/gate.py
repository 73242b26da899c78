"""The commands `gate`, `bisect` and `compare`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.orchestrator.cli.commands import Group
from benchfleet.orchestrator.cli.options import Db, Local, Style, option, switch
from benchfleet.orchestrator.cli.output import command_line, opened, say, show, writable
from benchfleet.orchestrator.cli.progress import RunProgress
from benchfleet.orchestrator.model.options import (
    BisectOptions,
    Compared,
    CompareOptions,
    GateOptions,
    Place,
)
from benchfleet.orchestrator.model.verdicts import Comparison, Verdict
from benchfleet.orchestrator.reports.comparison import (
    comparison_table,
    culprit_table,
    terminal_table,
)
from benchfleet.orchestrator.reports.table import Format, write
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.head_start import head_start

REGRESSED = 1  # The exit status.


def _replace_old_report(
    context: typer.Context, given: typer.CallbackParam, path: Path | None
) -> Path | None:
    """Make an earlier gate's report say that this one has not passed, in case it ends early."""
    if path and path.is_file() and not context.resilient_parsing:
        error = BenchfleetError("the gate has not run to its end")
        unfinished = Comparison([], Verdict.UNMEASURED, [], error, str(error), title="no verdict")
        with opened(path) as file:
            write(comparison_table(unfinished), str(given.name), file)
    return path


ReportFile = Annotated[
    Path | None,
    option("FILE", "Write this report too.", callback=_replace_old_report, is_eager=True),
]


class GateFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    JUNIT = "junit"


def _report_files(
    markdown: ReportFile = None,
    junit: ReportFile = None,
    json: ReportFile = None,
    html: ReportFile = None,
) -> dict[str, Path]:
    return writable(markdown=markdown, junit=junit, json=json, html=html)


def gate(
    asked: GateOptions,
    place: Place,
    files: Annotated[dict[str, Path], Group(_report_files)],
    lab: Db,
    base: Annotated[str | None, option("REV", "Measure against its merge base with head.")] = None,
    head: Annotated[str | None, option("REV", "Default: the working tree.")] = None,
    run: Annotated[
        int | None,
        option("ID", "Instead, judge a stored run by its history, or show a stored gate."),
    ] = None,
    style: Annotated[GateFormat, option(None, "How to print it.", "--format")] = GateFormat.TABLE,
    every: Annotated[bool, switch("--all", "List the unchanged cases in the table too.")] = False,
) -> None:
    """Measure two revisions of a project in pairs. Exits 1 for a regression."""
    if base is not None and run is None:
        with head_start(lab), RunProgress() as progress:
            found = lab.measuring.gate(Path.cwd(), (base, head), asked, place, progress, say)
    elif run is not None and base is None and not (head or asked.on):
        if asked.isa or asked.variants:
            raise BadInput("--run judges all that was measured: narrow it as in '*/isa=avx2'")
        if asked.budget or asked.changed or asked.shard != (1, 1) or place != Place():
            say("--budget, --changed, --shard, --local and --node have no effect with --run.")
        found = lab.gates.judge(run, asked)
    else:
        raise BadInput("give --base REV to measure two revisions, or --run ID alone to judge a run")
    to_unfold = "add --all" if run is not None else how_to_unfold(lab, found)
    report(found, style, files, to_unfold=None if every else to_unfold)


def how_to_unfold(lab: Lab, found: Comparison) -> str:
    return f"see: {command_line(lab, f'gate --run {found.run} --all')}"


def report(found: Comparison, style: str, files: dict[str, Path], *, to_unfold: str | None) -> None:
    """Write a gate's reports, and exit with its status unless it has passed."""
    is_table = style == Format.TABLE
    show(terminal_table(found, to_unfold=to_unfold) if is_table else comparison_table(found), style)
    targets = [(kind, path, "w") for kind, path in files.items()]
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        targets.append((Format.MARKDOWN, Path(summary), "a"))
    for kind, path, mode in targets:
        with opened(path, mode) as file:
            file.write("\n" if mode == "a" else "")
            write(comparison_table(found, detailed=kind == "html"), kind, file)
    if not found.passed:
        raise found.error or typer.Exit(REGRESSED)


def bisect(
    asked: BisectOptions, lab: Db, local: Local = False, style: Style = Format.TABLE
) -> None:
    """Find the commit that changed a case. Run it in the project's repository."""
    with head_start(lab), RunProgress() as progress:
        found = lab.bisection.find(Path.cwd(), asked, Place(local), progress, say)
    show(culprit_table(found), style)


def compare(
    what: Compared,
    first: Annotated[str, typer.Argument(metavar="A")],
    second: Annotated[str, typer.Argument(metavar="B")],
    asked: CompareOptions,
    lab: Db,
    style: Style = Format.TABLE,
) -> None:
    """Compare stored results: each change is B ÷ A − 1.

    Dates are as for `results --until`, or "now". Environments are FACT=VALUE, as in kernel=6.8.
    """
    found = lab.comparisons.compare(what, (first, second), asked)
    show(comparison_table(found), style)
    if isinstance(found.error, NothingToCompare):
        raise typer.Exit(found.error.exit_status)
