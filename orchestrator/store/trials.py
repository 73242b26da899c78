"""A gate's pairs. They are kept apart from results, and so from every history."""

from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import insert, select, update

from benchfleet.orchestrator.model.verdicts import Trial
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction

_TRIAL = TypeAdapter(Trial)
_LAST_GATES = 3


def save(transaction: Transaction, job: int, trials: Sequence[Trial], *, new: bool = False) -> None:
    if rows := [_row(job, trial) for trial in trials]:
        transaction.execute(insert(db.Trial) if new else update(db.Trial), rows)


def of_job(transaction: Transaction, job: int) -> list[Trial]:
    query = select(db.Trial.pairs).filter_by(job_id=job)
    stored = transaction.scalars(query.order_by(db.Trial.case_name, db.Trial.metric))
    return list(map(_TRIAL.validate_python, stored))


def before(transaction: Transaction, job: int) -> list[Trial]:
    """Return the trials of the project's last few gates on the job's node."""
    own = transaction.get_one(db.Job, job)
    project = transaction.get_one(db.Run, own.run_id).project_id
    earlier = (
        select(db.Job.id).join(db.Run).where(db.Run.project_id == project, db.Run.kind == "gate")
    )
    earlier = earlier.where(db.Job.node_id == own.node_id, db.Job.id < job).order_by(
        db.Job.id.desc()
    )
    numbers = transaction.scalars(earlier.limit(_LAST_GATES)).all()
    return [trial for number in numbers for trial in of_job(transaction, number)]


def one(transaction: Transaction, job: int, case: str, metric: str) -> Trial:
    return _TRIAL.validate_python(transaction.get_one(db.Trial, (job, case, metric)).pairs)


def _row(job: int, trial: Trial) -> dict[str, object]:
    pairs = _TRIAL.dump_python(trial, mode="json")
    return {"job_id": job, "case_name": trial.case, "metric": trial.metric.name, "pairs": pairs}
