"""A gate's pairs. They are kept apart from results, and so from every history."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import func, insert, select, update

from benchfleet.orchestrator.records import Trial
from benchfleet.orchestrator.store import models
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.models import Cpu, Job, Round

_TRIAL = TypeAdapter(Trial)


def _rows(job: int, trials: Sequence[Trial]) -> list[dict[str, Any]]:
    return [
        {"job_id": job, "case_name": it.case, "pairs": _TRIAL.dump_python(it, mode="json")}
        for it in trials
    ]


def add(transaction: Transaction, job: int, trials: Sequence[Trial]) -> None:
    if trials:
        transaction.execute(insert(models.Trial), _rows(job, trials))


def save(transaction: Transaction, job: int, trials: Sequence[Trial]) -> None:
    if trials:
        transaction.execute(update(models.Trial), _rows(job, trials))


def of_job(transaction: Transaction, job: int) -> list[Trial]:
    query = select(models.Trial.pairs).filter_by(job_id=job).order_by(models.Trial.case_name)
    return [_TRIAL.validate_python(pairs) for pairs in transaction.scalars(query)]


def seconds_spent(transaction: Transaction, job: int) -> float:
    """In measuring. The first round builds, which no budget counts."""
    query = select(func.sum(Round.seconds)).where(Round.job_id == job, Round.number > 0)
    return transaction.scalar(query) or 0


def cpus_of_run(transaction: Transaction, run: int) -> dict[int, dict[str, Any]]:
    """By job."""
    query = select(Job.id, Cpu.key, Cpu.name).join(Cpu).where(Job.run_id == run)
    return {job: {"cpu": key, "cpu_name": name} for job, key, name in transaction.execute(query)}
