"""The investigation of each alert, and the node time that investigations have used."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import ColumnElement, func, select, update

from benchfleet.orchestrator.model.investigations import INVESTIGATOR, Investigation, Outcome
from benchfleet.orchestrator.model.public import from_stored, to_stored
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, in_batches, now


def has_outcome(*outcomes: Outcome) -> ColumnElement[bool]:
    found: ColumnElement[bool] = db.Investigation.findings["outcome"].as_string().in_(outcomes)
    return found


def of_alerts(transaction: Transaction, alerts: Sequence[int]) -> dict[int, Investigation]:
    query = select(db.Investigation.alert_id, db.Investigation.findings)
    rows = in_batches(transaction, query, db.Investigation.alert_id, alerts)
    return {alert: from_stored(Investigation, findings) for alert, findings in rows}


def save(transaction: Transaction, alert: int, investigation: Investigation) -> None:
    findings = to_stored(investigation)
    transaction.merge(db.Investigation(alert_id=alert, findings=findings))


def forget_run(transaction: Transaction, run: int) -> None:
    """Take a deleted run out of the investigation that it answered. Its id may be used again."""
    if transaction.scalar(select(db.Submitter.actor).filter_by(run_id=run)) == INVESTIGATOR:
        alerts = transaction.scalars(select(db.Investigation.alert_id)).all()
        for alert, investigation in of_alerts(transaction, alerts).items():
            if run in investigation.runs.values():
                kept = {key: other for key, other in investigation.runs.items() if other != run}
                save(transaction, alert, replace(investigation, runs=kept))


def unannounced(transaction: Transaction) -> list[int]:
    """Return the alerts whose investigation has a conclusion that the webhook has not been told."""
    query = select(db.Investigation.alert_id).filter_by(announced=False)
    return list(transaction.scalars(query.order_by(db.Investigation.alert_id)))


def set_announced(transaction: Transaction, alerts: Sequence[int], announced: bool) -> None:
    chosen = update(db.Investigation).where(db.Investigation.alert_id.in_(alerts))
    transaction.execute(chosen.values(announced=announced))


def seconds_in_last_day(transaction: Transaction) -> float:
    """Return the time of the rounds that investigations have had, summed over all nodes."""
    query = select(func.sum(db.Round.seconds)).join(db.Job)
    query = query.join(db.Submitter, db.Submitter.run_id == db.Job.run_id)
    recent = db.Round.stored_at > now(transaction) - timedelta(days=1)
    return transaction.scalar(query.where(db.Submitter.actor == INVESTIGATOR, recent)) or 0
