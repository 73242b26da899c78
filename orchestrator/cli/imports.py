"""`import` and `rename`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, Style, say, show
from benchfleet.orchestrator.reports.sheet import Format, Sheet, field

if TYPE_CHECKING:
    from benchfleet.orchestrator.store.imports import Imported


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    project: Annotated[
        str | None, typer.Option(help='Default: the file\'s, else "imported".')
    ] = None,
    node: Annotated[
        str | None, typer.Option(help="Default: the file's, else this host's name.")
    ] = None,
    revision: Annotated[str | None, typer.Option(help="Default: the file's.")] = None,
    branch: Annotated[
        str | None, typer.Option(help="A side branch's results feed no history.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="Default: the file's, else now.")] = None,
    here: Annotated[
        bool, typer.Option("--here", help="They are from this machine: add its cpu.")
    ] = False,
    main_branch: Annotated[
        str | None,
        typer.Option(help="The project's own from now on; by default main, master or trunk."),
    ] = None,
    decimal: Annotated[
        DecimalMark | None, typer.Option(help="For a CSV that does not show it.")
    ] = None,
    dates: Annotated[
        DateOrder | None, typer.Option(help="For a file that does not show it.")
    ] = None,
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Store other tools' results, and look for changes in their histories."""
    from benchfleet.agent.formats.entry import Origin
    from benchfleet.agent.formats.spelling import Dates, Spelling
    from benchfleet.orchestrator.cli.alerts import mention_alerts
    from benchfleet.orchestrator.history import detection, webhook
    from benchfleet.orchestrator.history.importing import check_options, import_file
    from benchfleet.orchestrator.records import ImportOptions
    from benchfleet.orchestrator.store.database import Database

    webhook.configured()
    options = ImportOptions(branch, main_branch, here, decimal, dates)
    when = Dates.read_one(time, Spelling(dates=dates)) if time else None
    check_options(given := Origin(project, node, when, revision), options)
    rows, touched, refusals = [], set[int](), []
    with Database(db) as database:
        for path in files:
            try:
                done = import_file(database, path, given, options)
            except BadInput as error:
                refusals.append(str(error))
                continue
            touched.update(done.series)
            note = "; ".join(_notes(done)) or None
            rows.append({"file": str(path), "run": done.run, "results": done.results, "note": note})
        columns = [
            field("file"),
            field("run", right=True),
            field("results", right=True),
            field("note", wraps=True),
        ]
        show(Sheet(rows, columns), style)
        if touched:
            detection.detect(database, sorted(touched))
            mention_alerts(database)
    if refusals:
        raise BadInput(
            "\n".join(
                [
                    *refusals,
                    f"Nothing of {'those files' if refusals[1:] else 'that file'} was stored.",
                ]
            )
        )


def _notes(done: "Imported") -> list[str]:
    counted = {
        "were stored already": done.known,
        "stored results were corrected": done.corrected,
        "feed no history: a dirty tree or a side branch": done.outside_history,
        "cases go under a name with /python= or /program=, since two are in use": done.separated,
    }
    notes = [f"{count} {what}" for what, count in counted.items() if count]
    return [*([] if done.results or done.corrected else ["nothing new"]), *notes, *done.remarks]


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW")],
    project: Annotated[
        str | None, typer.Option(help="If several have a case of that name.")
    ] = None,
    db: Db = None,
) -> None:
    """Join a renamed case to its old history."""
    from benchfleet.orchestrator.history import detection
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.store.series import join_histories

    with Database(db) as database:
        with database.writing() as transaction:
            joined = join_histories(transaction, old, new, project)
        detection.detect(database, joined)
    say(f'The history of "{old}" is now part of "{new}".')
