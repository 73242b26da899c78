"""Drops what is bulky and old. Results, gates' verdicts and alerts stay."""

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import delete, exists, func, select, update

from benchfleet.orchestrator.store import leases, runs
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable, Transaction, now
from benchfleet.orchestrator.store.models import Job, Result, Run, Samples, Series, Snapshot

_RESULTS_AT_A_TIME = 50_000  # So that no other writer waits long.
_IN_TRANSIT = timedelta(hours=1)  # A snapshot is stored a little before its run.


def prune(database: Database, age: timedelta, *, dry_run: bool = False) -> Counter[str]:
    """The numbers of rows. A series' latest result keeps its samples, however old."""
    counts = Counter[str]()

    def drop(name: str, transaction: Transaction, statement: Any) -> None:
        chosen = select(func.count()).select_from(statement.table).where(statement.whereclause)
        counts[name] += transaction.scalars(chosen).one()
        if not dry_run:
            transaction.execute(statement.execution_options(synchronize_session=False))

    with database.writing() as transaction:
        moment = now(transaction)
        ended = select(Run.id).where(Run.state.not_in(runs.OPEN), Run.created_at < moment - age)
        logs = update(Job).where(Job.run_id.in_(ended), Job.log != "").values(log="")
        drop("logs", transaction, logs)
        wanted = [it.snapshot for run in runs.list_open(transaction) for it in run.request.sources]
        unused = Snapshot.used_at < moment - max(age, _IN_TRANSIT)
        drop("snapshots", transaction, delete(Snapshot).where(unused, Snapshot.key.not_in(wanted)))
        last = transaction.scalar(select(func.max(Samples.result_id))) or 0
    for start in range(0, last + 1, _RESULTS_AT_A_TIME):
        with database.writing() as transaction:
            drop("samples", transaction, _old_samples(start, moment - age))
    with database.reading() as transaction:
        undisturbed = not leases.any_of_a_run(transaction)
    if undisturbed and not dry_run and counts.total():
        with suppress(DatabaseUnavailable):  # It needs room; without it, freed pages are reused.
            database.compact()
    return counts


def _old_samples(start: int, before: datetime) -> Any:
    old = exists().where(
        Result.id == Samples.result_id,
        Result.measured_at < before,
        Series.id == Result.series_id,
        Series.latest_result_id != Result.id,
    )
    return delete(Samples).where(
        Samples.result_id.between(start, start + _RESULTS_AT_A_TIME - 1), old
    )
