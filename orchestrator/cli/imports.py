"""The commands `import` and `rename`."""

from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, Style, option
from benchfleet.orchestrator.cli.output import mention_alerts, say, show
from benchfleet.orchestrator.model.options import ImportOptions, ImportOrigin
from benchfleet.orchestrator.model.results import Imported
from benchfleet.orchestrator.reports.table import Format, Table, field


def import_(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    origin: ImportOrigin,
    options: ImportOptions,
    lab: Db,
    repository: Annotated[
        Path | None, option(None, "A clone, for the project and the order and branch of commits.")
    ] = None,
    style: Style = Format.TABLE,
) -> None:
    """Store other tools' results, and look for changes in their histories."""
    done, refusals = lab.uploads.add(files, origin, options, repository)
    counts = field("run", right=True), field("results", right=True)
    show(Table(done, [field("file"), *counts, field("note", wraps=True)], Imported), style)
    if any(file.results for file in done):
        mention_alerts(lab)
    if refusals:
        which = "those files" if refusals[1:] else "that file"
        raise BadInput("\n".join([*refusals, f"Nothing of {which} was stored."]))


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    lab: Db,
    project: Annotated[str | None, option(None, "If several have a case of that name.")] = None,
) -> None:
    """Join a renamed case to its old history."""
    lab.imports.rename(old, new, project)
    say(f'The history of "{old}" is now part of "{new}".')
