"""The commands `explain` and `profile`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.folders import data_folder
from benchfleet.agent.spans import seconds
from benchfleet.orchestrator.cli.commands import Group
from benchfleet.orchestrator.cli.options import CaseTimeout, Db, Selector, Style, Where, option
from benchfleet.orchestrator.cli.output import opened, say, show, writable
from benchfleet.orchestrator.cli.progress import RunProgress
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import GateOptions
from benchfleet.orchestrator.reports import html, profiles
from benchfleet.orchestrator.reports.explanations import function_table
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services.head_start import head_start


def _options(
    case: Annotated[str | None, typer.Argument(metavar="CASE")] = None,
    metric: Annotated[str | None, option("NAME", "Such as memory. Default: time.")] = None,
    selector: Selector = "",
    budget: Annotated[str | None, option("TIME", "For profiling alone.")] = None,
    timeout: CaseTimeout = "3m",
) -> GateOptions:
    if budget and not seconds(budget):
        raise BadInput("--budget must be above 0")
    asked = GateOptions(patterns=(case,) if case else (), metrics=(metric,) if metric else ())
    asked = replace(asked, budget=seconds(budget) if budget else None)
    return replace(asked, selector=selector, case_timeout=seconds(timeout))


def _files(
    html: Annotated[Path | None, option("FILE", "Write the flame graph.")] = None,
    folded: Annotated[Path | None, option("FILE", "Write folded stacks.")] = None,
    speedscope: Annotated[Path | None, option("FILE", "Write JSON for speedscope.")] = None,
) -> dict[str, Path]:
    return writable(html=html, folded=folded, speedscope=speedscope)


Asked = Annotated[GateOptions, Group(_options)]
Files = Annotated[dict[str, Path], Group(_files)]


def explain(
    asked: Asked,
    place: Where,
    files: Files,
    lab: Db,
    base: Annotated[str | None, option("REV", "Compare with its merge base with head.")] = None,
    head: Annotated[str | None, option("REV", "Default: the working tree.")] = None,
    run: Annotated[int | None, option("ID", "Instead, show a stored gate's or profile's.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Profile a case in two revisions, and rank its functions by the time that each added."""
    if asked.patterns and base is not None and run is None:
        asked = replace(asked, selector="", on=(asked.selector,) if asked.selector else ())
        with head_start(lab), RunProgress() as progress:
            found = lab.explanations.explain(Path.cwd(), (base, head), asked, place, progress)
    elif run is not None and base is None and head is None:
        found = lab.explanations.one_stored(run, asked)
    else:
        raise BadInput("give CASE --base REV to profile two revisions, or --run ID to show a run's")
    _report(found, style, files)


def profile(
    asked: Asked,
    place: Where,
    files: Files,
    lab: Db,
    revision: Annotated[str | None, option("REV", "Default: the working tree.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Profile a case in one revision, and write its flame graph."""
    if not asked.patterns:
        raise BadInput("name the case to profile (see: benchfleet cases)")
    with head_start(lab), RunProgress() as progress:
        found = lab.explanations.profile(Path.cwd(), revision, asked, place, progress)
    _report(found, style, files or {"html": data_folder() / "last-profile.html"})


def _report(found: Explanation, style: Format, files: dict[str, Path]) -> None:
    table = function_table(found)
    show(table if style != Format.CSV else replace(table, rows=found.functions), style)
    if found.problem:
        raise NothingToCompare(f"cannot profile {found.title}: {found.problem}")
    for kind, path in files.items():
        with opened(path) as file:
            if kind == "html":
                html.write(table, file)
            else:
                file.write(
                    profiles.folded(found) if kind == "folded" else profiles.speedscope(found)
                )
        say(f"Wrote {path}")
