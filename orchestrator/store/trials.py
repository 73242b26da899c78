"""A gate's pairs. They are kept apart from results, and so from every history."""

from collections.abc import Sequence

from sqlalchemy import insert, select, update

from benchfleet.orchestrator.model.public import adapter, from_stored
from benchfleet.orchestrator.model.verdicts import Trial
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction


def save(transaction: Transaction, job: int, trials: Sequence[Trial], *, new: bool = False) -> None:
    if rows := [_row(job, trial) for trial in trials]:
        transaction.execute(insert(db.Trial) if new else update(db.Trial), rows)


def of_job(transaction: Transaction, job: int) -> list[Trial]:
    query = select(db.Trial.pairs).filter_by(job_id=job)
    stored = transaction.scalars(query.order_by(db.Trial.case_name, db.Trial.metric))
    return [from_stored(Trial, trial) for trial in stored]


def one(transaction: Transaction, job: int, case: str, metric: str) -> Trial:
    return from_stored(Trial, transaction.get_one(db.Trial, (job, case, metric)).pairs)


def _row(job: int, trial: Trial) -> dict[str, object]:
    pairs = adapter(Trial).dump_python(trial, mode="json", exclude_defaults=True)
    return {"job_id": job, "case_name": trial.case, "metric": trial.metric.name, "pairs": pairs}
