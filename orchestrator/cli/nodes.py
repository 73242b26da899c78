"""`nodes`."""

from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli.options import Db, Selector, Style, group, say, show
from benchfleet.orchestrator.records import Mode
from benchfleet.orchestrator.reports.sheet import Format

Names = Annotated[list[str], typer.Argument(metavar="NAME...")]


def list_nodes(selector: Selector = "", db: Db = None, style: Style = Format.TABLE) -> None:
    """List nodes, with their state, cpu, labels, noise and current job."""
    from benchfleet.orchestrator.store import leases
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.fleet import node_sheet

    with Database(db) as database, database.reading() as transaction:
        sheet = node_sheet(transaction, selector)
        down = leases.coordinator_is_down(transaction)
    show(sheet, style)
    if down:
        say("The coordinator is down, so no node is online. Start it with: benchfleet serve")
    elif not sheet.rows:
        say(
            "No nodes yet. Measure this one with `benchfleet run`, or join one with "
            "`benchfleet agent`."
        )


app = group("List, drain, resume and retire nodes.", list_nodes)


@app.command()
def drain(names: Names, db: Db = None) -> None:
    """Let nodes finish the jobs that they have started, and give them no more."""
    _set_mode(names, Mode.DRAINED, db)


@app.command()
def resume(names: Names, db: Db = None) -> None:
    """Put drained or retired nodes back to work."""
    _set_mode(names, Mode.ACTIVE, db)


@app.command()
def retire(names: Names, db: Db = None) -> None:
    """End nodes' jobs, and leave them out of every run. Their results stay."""
    _set_mode(names, Mode.RETIRED, db)


def _set_mode(names: list[str], mode: Mode, db: str | None) -> None:
    from benchfleet.orchestrator.store import nodes
    from benchfleet.orchestrator.store.database import Database

    with Database(db) as database, database.writing() as transaction:
        known = {node.name for node in nodes.list_nodes(transaction)}
        for name in names:
            if name not in known:
                raise BadInput(f'there is no node "{name}" (see: benchfleet nodes)')
            nodes.set_mode(transaction, name, mode)
    say(f"Now {mode}: {', '.join(names)}")
