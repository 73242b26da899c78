"""`runs`."""

from typing import Annotated

import typer

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.cli import gate
from benchfleet.orchestrator.cli import run as run_command
from benchfleet.orchestrator.cli.options import Db, Style, group, say, show
from benchfleet.orchestrator.reports.sheet import Format, GateFormat

RunId = Annotated[int, typer.Argument(metavar="ID")]


def list_runs(
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="How many of the newest.")] = 50,
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """List runs, newest first."""
    from benchfleet.orchestrator.fleet.client import end_abandoned
    from benchfleet.orchestrator.store import runs
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.fleet import run_sheet

    with Database(db) as database:
        end_abandoned(database)
        with database.reading() as transaction:
            found = runs.list_runs(transaction, limit)
    show(run_sheet(found), style)
    if not found:
        say("No runs yet. Start one with: benchfleet run")


app = group("List, show, follow, cancel, retry and delete runs.", list_runs)


@app.command("show")
def show_run(run: RunId, db: Db = None, style: Style = Format.TABLE) -> None:
    """Show a run's jobs, each with its log."""
    from benchfleet.orchestrator.store import runs
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.fleet import job_sheet

    with Database(db) as database, database.reading() as transaction:
        show(job_sheet(transaction, runs.get(transaction, run)), style)


@app.command()
def follow(run: RunId, db: Db = None, style: Style = Format.TABLE) -> None:
    """Show a run's progress, then its results. Ctrl-C leaves it running."""
    from benchfleet.orchestrator.cli.progress import RunProgress
    from benchfleet.orchestrator.fleet import client
    from benchfleet.orchestrator.gate.verdicts import judge_gate
    from benchfleet.orchestrator.store.database import Database

    with Database(db) as database:
        with RunProgress() as progress:
            record = client.follow(database, run, progress)
        if record.request.gate:
            with database.reading() as transaction:
                found = judge_gate(transaction, record)
            raise typer.Exit(gate.report(record, found, GateFormat(style)))
        run_command.report(database, [record], style, db)


@app.command()
def cancel(run: RunId, db: Db = None) -> None:
    """Stop a run. Its finished rounds are kept."""
    from benchfleet.orchestrator.fleet import client
    from benchfleet.orchestrator.store.database import Database

    with Database(db) as database:
        if not client.cancel(database, run):
            raise BadInput(f"run {run} has already ended")
    say(f"Run {run} is cancelled.")


@app.command()
def delete(runs: Annotated[list[int], typer.Argument(metavar="ID...")], db: Db = None) -> None:
    """Delete ended runs with their results, for good. Alerts that rest on them are withdrawn."""
    from benchfleet.orchestrator.history import detection
    from benchfleet.orchestrator.store import alerts, deletion
    from benchfleet.orchestrator.store.database import Database

    def standing(database: Database) -> set[int]:
        with database.reading() as transaction:
            return {change.alert for change in alerts.list_changes(transaction)}

    with Database(db, create=False) as database:
        before = standing(database)
        with database.writing() as transaction:
            deleted = {run: deletion.delete_run(transaction, run) for run in dict.fromkeys(runs)}
        detection.detect(database, sorted({one for run in deleted.values() for one in run.series}))
        withdrawn = sorted(before - standing(database))
    for run, gone in deleted.items():
        say(f"Deleted run {run}, with {gone.results:,} results.")
    if withdrawn:
        say(f"Withdrawn alerts: {', '.join(map(str, withdrawn))}.")


@app.command()
def retry(
    run: RunId, wait: run_command.Wait = True, db: Db = None, style: Style = Format.TABLE
) -> None:
    """Start a new run like it, on the nodes that did not finish; if all did, on all."""
    from benchfleet.orchestrator.fleet.client import request_to_retry
    from benchfleet.orchestrator.store import runs
    from benchfleet.orchestrator.store.database import Database

    with Database(db) as database, database.reading() as transaction:
        record = runs.get(transaction, run)
    run_command.start(
        lambda _: [request_to_retry(record)], db, style, local=record.local, wait=wait
    )
