"""The commands `explain` and `profile`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.folders import data_folder
from benchfleet.orchestrator.cli.commands import Group
from benchfleet.orchestrator.cli.options import Db, Style, option
from benchfleet.orchestrator.cli.output import opened, say, show, writable
from benchfleet.orchestrator.cli.progress import RunProgress
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.options import Place, ProfileOptions
from benchfleet.orchestrator.reports import html, profiles
from benchfleet.orchestrator.reports.explanations import function_table
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services.head_start import head_start


def _files(
    html: Annotated[Path | None, option("FILE", "Write the flame graph.")] = None,
    folded: Annotated[Path | None, option("FILE", "Write folded stacks.")] = None,
    speedscope: Annotated[Path | None, option("FILE", "Write JSON for speedscope.")] = None,
) -> dict[str, Path]:
    return writable(html=html, folded=folded, speedscope=speedscope)


Files = Annotated[dict[str, Path], Group(_files)]


def explain(
    asked: ProfileOptions,
    place: Place,
    files: Files,
    lab: Db,
    base: Annotated[str | None, option("REV", "Compare with its merge base with head.")] = None,
    head: Annotated[str | None, option("REV", "Default: the working tree.")] = None,
    run: Annotated[int | None, option("ID", "Instead, show a stored gate's or profile's.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Profile a case in two revisions, and rank its functions by the time that each added."""
    if asked.case and base is not None and run is None:
        with head_start(lab), RunProgress() as progress:
            found = lab.profiling.explain(Path.cwd(), (base, head), asked, place, progress)
    elif run is not None and base is None and head is None:
        found = lab.profiling.one_stored(run, asked)
    else:
        raise BadInput("give CASE --base REV to profile two revisions, or --run ID to show a run's")
    _report(found, style, files)


def profile(
    asked: ProfileOptions,
    place: Place,
    files: Files,
    lab: Db,
    revision: Annotated[str | None, option("REV", "Default: the working tree.")] = None,
    style: Style = Format.TABLE,
) -> None:
    """Profile a case in one revision, and write its flame graph."""
    if not asked.case:
        raise BadInput("name the case to profile (see: benchfleet cases)")
    with head_start(lab), RunProgress() as progress:
        found = lab.profiling.profile(Path.cwd(), revision, asked, place, progress)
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
