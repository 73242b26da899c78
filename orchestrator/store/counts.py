"""Counts of runs and jobs, for monitoring."""

from datetime import timedelta

from sqlalchemy import func, select

from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, now
from benchfleet.orchestrator.store.runs import OPEN


def runs_by_kind_and_state(transaction: Transaction) -> dict[tuple[str, str], int]:
    query = select(db.Run.kind, db.Run.state, func.count()).group_by(db.Run.kind, db.Run.state)
    return {(kind, state): count for kind, state, count in transaction.execute(query)}


def failed_jobs_by_node(transaction: Transaction) -> dict[str, int]:
    query = select(db.Node.name, func.count()).join(db.Job).where(db.Job.state == RunState.FAILED)
    return dict(transaction.execute(query.group_by(db.Node.name)).all())


def lost_rounds(transaction: Transaction) -> int:
    return transaction.scalar(select(func.sum(db.Job.losses)).where(db.Job.state.in_(OPEN))) or 0


def start_waits(transaction: Transaction) -> list[float]:
    """Return the seconds for which each job that began in the last hour had waited."""
    query = select(db.Run.created_at, db.Round.stored_at, db.Round.seconds).select_from(db.Round)
    recent = db.Round.stored_at > now(transaction) - timedelta(hours=1)
    rows = transaction.execute(query.join(db.Job).join(db.Run).where(db.Round.number == 0, recent))
    return [max(0, (stored - queued).total_seconds() - took) for queued, stored, took in rows]
