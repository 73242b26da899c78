"""The commands `import` and `rename`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, Style, option, switch
from benchfleet.orchestrator.cli.output import mention_alerts, say, show
from benchfleet.orchestrator.model.options import ImportOptions, ImportOrigin
from benchfleet.orchestrator.reports import public
from benchfleet.orchestrator.reports.table import Format, Table, field

Text = str | None


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    lab: Db,
    project: Annotated[Text, option(None, 'Default: the file\'s, else "imported".')] = None,
    node: Annotated[Text, option(None, "Default: the file's, else this host's name.")] = None,
    revision: Annotated[Text, option(None, "Default: the file's.")] = None,
    branch: Annotated[Text, option(None, "A side branch's results feed no history.")] = None,
    time: Annotated[Text, option(None, "Default: the file's, else now.")] = None,
    here: Annotated[bool, switch("--here", "They are from this machine: add its cpu.")] = False,
    repository: Annotated[
        Path | None, option(None, "A clone, for the project and the order and branch of commits.")
    ] = None,
    main_branch: Annotated[
        Text, option(None, "The project's own from now on; by default main, master or trunk.")
    ] = None,
    decimal: Annotated[DecimalMark | None, option(None, "For a CSV that does not show it.")] = None,
    dates: Annotated[DateOrder | None, option(None, "For a file that does not show it.")] = None,
    better: Annotated[
        list[str] | None,
        option(
            "[PATTERN=]higher|lower",
            "The direction of the cases that match; without a pattern, of those that have none.",
        ),
    ] = None,
    style: Style = Format.TABLE,
) -> None:
    """Store other tools' results, and look for changes in their histories."""
    options = ImportOptions(branch, main_branch, here, decimal, dates, tuple(better or ()))
    origin = ImportOrigin(project, node, revision, time)
    done, refusals = lab.uploads.add(files, origin, options, repository)
    counts = field("run", right=True), field("results", right=True)
    show(Table(done, [field("file"), *counts, field("note", wraps=True)], public.Imported), style)
    if any(file.series for file in done):
        mention_alerts(lab)
    if refusals:
        which = "those files" if refusals[1:] else "that file"
        raise BadInput("\n".join([*refusals, f"Nothing of {which} was stored."]))


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    lab: Db,
    project: Annotated[Text, option(None, "If several have a case of that name.")] = None,
) -> None:
    """Join a renamed case to its old history."""
    lab.imports.rename(old, new, project)
    say(f'The history of "{old}" is now part of "{new}".')
