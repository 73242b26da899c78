"""A gate's pairs. They are kept apart from results, and so from every history."""

from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import insert, select, update

from benchfleet.orchestrator.model.verdicts import Trial
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction

_TRIAL = TypeAdapter(Trial)


def save(transaction: Transaction, job: int, trials: Sequence[Trial], *, new: bool = False) -> None:
    keys = (
        {"job_id": job, "case_name": trial.case, "metric": trial.metric.name} for trial in trials
    )
    stored = (_TRIAL.dump_python(trial, mode="json") for trial in trials)
    if rows := [key | {"pairs": pairs} for key, pairs in zip(keys, stored, strict=True)]:
        transaction.execute(insert(db.Trial) if new else update(db.Trial), rows)


def of_job(transaction: Transaction, job: int) -> list[Trial]:
    query = (
        select(db.Trial.pairs).filter_by(job_id=job).order_by(db.Trial.case_name, db.Trial.metric)
    )
    return list(map(_TRIAL.validate_python, transaction.scalars(query)))
