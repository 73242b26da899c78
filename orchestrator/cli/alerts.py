"""The commands `detect` and `alerts`."""

from typing import Annotated

import typer

from benchfleet.orchestrator.cli import commands
from benchfleet.orchestrator.cli.options import Db, Style, option, switch
from benchfleet.orchestrator.cli.output import mention_alerts, mention_if_new, say, show
from benchfleet.orchestrator.model.alerts import Decision
from benchfleet.orchestrator.model.orders import Search
from benchfleet.orchestrator.reports.alerts import alert_details, alert_table, change_table
from benchfleet.orchestrator.reports.table import Format
from benchfleet.orchestrator.services import Lab

AlertId = Annotated[int, typer.Argument(metavar="ID")]
Note = Annotated[str | None, option(None, "Why.")]
Every = Annotated[bool, switch("--all", "Improvements, fixed and dismissed too.")]


def detect(lab: Db, asked: Search, style: Style = Format.TABLE) -> None:
    """Find the changes in every history, and file them as alerts."""
    found = lab.detection.search(asked.patterns)
    say("\n".join(found.remarks))
    show(change_table(found.changes), style)
    mention_alerts(lab)


def list_(lab: Db, every: Every = False, style: Style = Format.TABLE) -> None:
    """List open and acknowledged alerts, worst first, each with what it points to."""
    found = lab.alerts.ranked(every=every)
    mention_if_new(lab)
    others = f" {found.others} others show with --all." if found.others else ""
    show(alert_table(found.alerts), style, f"No open alerts.{others}")


def show_(alert: AlertId, lab: Db, style: Style = Format.TABLE) -> None:
    """Show an alert with all its changes and notes."""
    show(alert_details(lab.alerts.show(alert)), style)


def acknowledge(alert: AlertId, lab: Db, note: Note = None) -> None:
    """Say that it is real and known. It stays listed until it is fixed."""
    _update(lab, alert, "acknowledged", note)


def dismiss(alert: AlertId, lab: Db, note: Note = None) -> None:
    """Say that it needs no more attention."""
    _update(lab, alert, "dismissed", note)


def reopen(alert: AlertId, lab: Db, note: Note = None) -> None:
    """Take a decision back."""
    _update(lab, alert, "open", note)


def annotate(alert: AlertId, text: Annotated[str, typer.Argument(metavar="TEXT")], lab: Db) -> None:
    """Add a note."""
    _update(lab, alert, None, text)


def _update(lab: Lab, alert: int, state: Decision | None, note: str | None) -> None:
    lab.alerts.update(alert, state, note)
    say(f"Alert {alert} is {state or 'annotated'}.")


_SUMMARY = "List, show, acknowledge, dismiss and annotate alerts."
app = commands.family(_SUMMARY, list_, show_, acknowledge, dismiss, reopen, annotate)
