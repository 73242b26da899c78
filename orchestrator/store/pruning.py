"""Drops what is bulky and old. Results, gates' verdicts and alerts stay."""

from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Text, cast, delete, exists, func, select, update

from benchfleet.orchestrator.store import leases, runs
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable, Transaction, now

_RESULTS_AT_A_TIME = 50_000  # So that no other writer waits long.
_IN_TRANSIT = timedelta(hours=1)  # A snapshot is stored a little before its run.


def prune(database: Database, age: timedelta, *, dry_run: bool = False) -> Counter[str]:
    """Drop what is older, and count it. A series' latest result keeps its samples, however old."""
    counts = Counter[str]()

    def drop(name: str, transaction: Transaction, statement: Any) -> None:
        chosen = select(func.count()).select_from(statement.table).where(statement.whereclause)
        counts[name] += transaction.scalars(chosen).one()
        if not dry_run:
            transaction.execute(statement.execution_options(synchronize_session=False))

    with database.writing() as transaction:
        moment = now(transaction)
        ended = select(db.Run.id).where(db.Run.state.not_in(runs.OPEN))
        ended = ended.where(db.Run.created_at < moment - age)
        logs = update(db.Job).where(db.Job.run_id.in_(ended), db.Job.log != "").values(log="")
        drop("logs", transaction, logs)
        old = db.Explanation.job_id.in_(select(db.Job.id).where(db.Job.run_id.in_(ended)))
        profiles = update(db.Explanation).where(old, db.Explanation.stacks.is_not(None))
        drop("profiles", transaction, profiles.values(stacks=None))
        # A snapshot's key is a hash, so a request that holds that text needs the snapshot.
        needs = cast(db.Run.request, Text).contains(db.Snapshot.key) & db.Run.state.in_(runs.OPEN)
        unused = db.Snapshot.used_at < moment - max(age, _IN_TRANSIT)
        drop("snapshots", transaction, delete(db.Snapshot).where(unused, ~exists().where(needs)))
        if not dry_run:  # Nobody retries a request after a day. Its entry in the audit log stays.
            past = update(db.Action).where(db.Action.time < moment - max(age, timedelta(days=1)))
            past = past.where(db.Action.request_key.is_not(None))
            transaction.execute(past.values(request_key=None, request_hash=None, answer=None))
        last = transaction.scalar(select(func.max(db.Samples.result_id))) or 0
    for start in range(0, last + 1, _RESULTS_AT_A_TIME):
        with database.writing() as transaction:
            for name, table in (("samples", db.Samples), ("attachments", db.Attachment)):
                drop(name, transaction, _of_old_results(table, start, moment - age))
    with database.reading() as transaction:
        undisturbed = not leases.any_of_a_run(transaction)  # Compacting would hold a run up.
    if undisturbed and not dry_run and counts.total():
        with suppress(DatabaseUnavailable):  # It needs room; without it, freed pages are reused.
            database.compact()
    return counts


def _of_old_results(table: Any, start: int, before: datetime) -> Any:
    old = exists().where(
        db.Result.id == table.result_id,
        db.Result.measured_at < before,
        db.Series.id == db.Result.series_id,
        db.Series.latest_result_id != db.Result.id,
    )
    return delete(table).where(table.result_id.between(start, start + _RESULTS_AT_A_TIME - 1), old)
