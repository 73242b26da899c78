"""`import` and `rename`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, Style, say, show
from benchfleet.orchestrator.reports.sheet import Format, Sheet, field


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"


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
        DateOrder | None, typer.Option(help="For a CSV that does not show it.")
    ] = None,
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """Store other tools' results, and look for changes in their histories."""
    from dataclasses import replace

    from benchfleet.agent.formats.entry import KnownCpu, Origin
    from benchfleet.agent.formats.spelling import Dates
    from benchfleet.agent.formats.table import Spelling
    from benchfleet.agent.measure.bench import describe, without_worker_facts
    from benchfleet.agent.node import NodeSettings
    from benchfleet.orchestrator.cli.alerts import mention_alerts
    from benchfleet.orchestrator.history import detection, webhook
    from benchfleet.orchestrator.history.importing import DEFAULT_PROJECT, import_file
    from benchfleet.orchestrator.store import imports
    from benchfleet.orchestrator.store.database import Database

    webhook.configured()
    spelling = Spelling(decimal, None if dates is None else dates == DateOrder.DMY)
    given = Origin(
        project, node, Dates(spelling.day_first).read(time) if time else None, revision, branch
    )
    if here:
        machine = describe(NodeSettings())
        cpu = KnownCpu(machine.cpu.key, machine.cpu.arch, machine.cpu.name, machine.cpu.features)
        given = replace(given, cpu=cpu, environment=without_worker_facts(machine.environment))
    rows, touched, refusals = [], set[int](), []
    with Database(db) as database:
        if main_branch:
            with database.writing() as transaction:
                imports.set_main_branch(transaction, project or DEFAULT_PROJECT, main_branch)
        for path in files:
            try:
                done = import_file(database, path, given, spelling)
            except BadInput as error:
                refusals.append(str(error))
                continue
            touched.update(done.series)
            remarks = [
                "nothing new" * (not done.results),
                f"{done.known} were stored already" * bool(done.known),
                f"{done.outside_history} feed no history: a dirty tree or a side branch"
                * bool(done.outside_history),
            ]
            note = "; ".join(filter(None, remarks)) or None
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
