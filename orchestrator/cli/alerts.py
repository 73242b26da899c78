"""`detect` and `alerts`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from benchfleet.orchestrator.cli.options import Db, Patterns, Style, group, say, show
from benchfleet.orchestrator.reports.sheet import Format

if TYPE_CHECKING:
    from benchfleet.orchestrator.store.database import Database

AlertId = Annotated[int, typer.Argument(metavar="ID")]
Note = Annotated[str | None, typer.Option(help="Why.")]


def detect(patterns: Patterns = None, db: Db = None, style: Style = Format.TABLE) -> None:
    """Find the changes in every history, and file them as alerts."""
    from benchfleet.agent.errors import BadInput
    from benchfleet.orchestrator.history import detection
    from benchfleet.orchestrator.store import alerts, histories, results
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.alerts import change_sheet

    with Database(db) as database:
        with database.reading() as transaction:
            found = histories.list_series(transaction, patterns or ())
        if unmatched := " ".join(results.unmatched(patterns or (), [one.case for one in found])):
            message = f"no stored case matches {unmatched} (see: benchfleet results)"
            if not found:
                raise BadInput(message)
            say(f"Left out: {message}")
        series = [one.id for one in found]
        detection.detect(database, series := detection.tidy(database, series))
        with database.reading() as transaction:
            chosen = set(series)
            changes = [it for it in alerts.list_changes(transaction) if it.series in chosen]
        show(change_sheet(changes), style)
        say(f"{len(changes)} changes in {len(series)} series.")
        mention_alerts(database)


def mention_alerts(database: "Database") -> None:
    from benchfleet.orchestrator.store import alerts
    from benchfleet.orchestrator.views.alerts import needs_attention

    with database.reading() as transaction:
        count = sum(map(needs_attention, alerts.list_alerts(transaction, active=True)))
    if count:
        say(f"{count} open alert{'s' * (count > 1)} (see: benchfleet alerts)")


def list_alerts(
    every: Annotated[
        bool, typer.Option("--all", help="Improvements, fixed and dismissed too.")
    ] = False,
    db: Db = None,
    style: Style = Format.TABLE,
) -> None:
    """List open and acknowledged alerts, worst first, each with what it points to."""
    from benchfleet.orchestrator.store import alerts
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.alerts import (
        alert_row,
        alert_sheet,
        needs_attention,
        worst_first,
    )

    with Database(db) as database, database.reading() as transaction:
        found = worst_first(it for it in alerts.list_alerts(transaction) if it.changes)
        wanted = [it for it in found if every or needs_attention(it) or it.state == "acknowledged"]
        show(alert_sheet([alert_row(transaction, it) for it in wanted]), style)
    if db and database.is_new:
        say(f"There was no database at {database}, so this one is new and empty.")
    if not wanted:
        say("No open alerts." + f" {len(found)} others show with --all." * bool(found))


app = group("List, show, acknowledge, dismiss and annotate alerts.", list_alerts)


@app.command("show")
def show_alert(alert: AlertId, db: Db = None, style: Style = Format.TABLE) -> None:
    """Show an alert with all its changes and notes."""
    from benchfleet.orchestrator.store import alerts
    from benchfleet.orchestrator.store.database import Database
    from benchfleet.orchestrator.views.alerts import alert_row, change_sheet

    with Database(db) as database, database.reading() as transaction:
        found = alerts.get(transaction, alert)
        row, sheet = alert_row(transaction, found), change_sheet(found.changes)
    notes = ["Range: {range}".format(**row), "Points to {cause}: {evidence}".format(**row)]
    notes += ["Note of {time}: {text}".format(**note) for note in found.notes]
    title = "Alert {id}, {state}: {summary}".format(**row)
    show(replace(sheet, notes=notes, title=title, document={**row, "changes": sheet.rows}), style)


@app.command()
def acknowledge(alert: AlertId, note: Note = None, db: Db = None) -> None:
    """Say that it is real and known. It stays listed until it is fixed."""
    _change(alert, "acknowledged", note, db)


@app.command()
def dismiss(alert: AlertId, note: Note = None, db: Db = None) -> None:
    """Say that it needs no more attention."""
    _change(alert, "dismissed", note, db)


@app.command()
def reopen(alert: AlertId, note: Note = None, db: Db = None) -> None:
    """Take a decision back."""
    _change(alert, "open", note, db)


@app.command()
def annotate(
    alert: AlertId, text: Annotated[str, typer.Argument(metavar="TEXT")], db: Db = None
) -> None:
    """Add a note."""
    _change(alert, None, text, db)


def _change(alert: int, state: str | None, note: str | None, db: str | None) -> None:
    from benchfleet.orchestrator.store import alerts
    from benchfleet.orchestrator.store.database import Database

    with Database(db) as database, database.writing() as transaction:
        if state:
            alerts.decide(transaction, alert, None if state == "open" else state)
        if note is not None:
            alerts.annotate(transaction, alert, note)
    say(f"Alert {alert} is {state or 'annotated'}.")
