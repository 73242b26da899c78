"""Takes results out again, and with them whatever rested on them alone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, exists, func, select

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.store import alerts, runs
from benchfleet.orchestrator.store.database import Transaction, batches, lock_histories
from benchfleet.orchestrator.store.models import (
    Case,
    Change,
    FormerName,
    Job,
    Node,
    Result,
    Revision,
    Round,
    Run,
    Samples,
    Series,
    Trial,
)
from benchfleet.orchestrator.store.series import refresh_latest

_ENDS = ("before_id", "result_id", "after_id")
_SAME_TIME = timedelta(minutes=1)  # A revision's time is a little off its first result's.


@dataclass(frozen=True)
class Deleted:
    results: int
    series: Sequence[int]  # Those that had them. Detection should look at them again.


def delete_run(transaction: Transaction, run: int) -> Deleted:
    lock_histories(transaction)
    if not (record := runs.get(transaction, run)).state.ended:
        raise BadInput(f"run {run} is still {record.state}: cancel it first")
    results = transaction.scalars(select(Result.id).filter_by(run_id=run)).all()
    series = delete_results(transaction, results)
    jobs = select(Job.id).filter_by(run_id=run)
    for table in (Trial, Round):
        _delete(transaction, table, table.job_id.in_(jobs))
    _delete(transaction, Job, Job.run_id == run)
    _delete(transaction, Run, Run.id == run)
    return Deleted(len(results), series)


def delete_results(transaction: Transaction, results: Sequence[int]) -> list[int]:
    """Delete results, withdraw the changes that rest on them, and return their series."""
    series, revisions = set[int](), set[int]()
    for batch in batches(results):
        query = select(Result.series_id, Result.revision_id).where(Result.id.in_(batch))
        for row in transaction.execute(query.distinct()):
            series.add(row.series_id)
            revisions.update([row.revision_id] if row.revision_id else [])
    alerts.lock_detection(transaction)
    _withdraw_changes(transaction, set(results))
    discard(transaction, results)
    refresh_latest(transaction, sorted(series))
    drop_empty_series(transaction, sorted(series))
    _date_revisions_again(transaction, sorted(revisions))
    return sorted(series)


def discard(transaction: Transaction, results: Sequence[int]) -> None:
    """Delete results on which nothing rests."""
    for batch in batches(results):
        _delete(transaction, Samples, Samples.result_id.in_(batch))
        _delete(transaction, Result, Result.id.in_(batch))


def drop_empty_series(transaction: Transaction, series: Sequence[int]) -> None:
    """Delete those without results, and a case or an imported node that then has no series.

    A case that is gone can be imported again in another unit.
    """
    for batch in batches(series):
        empty = Series.id.in_(batch) & ~exists().where(Result.series_id == Series.id)
        rows = transaction.execute(select(Series.case_id, Series.node_id).where(empty)).all()
        _delete(transaction, Series, empty)
        unused = ~exists().where(Series.case_id == Case.id)
        unused &= ~exists().where(FormerName.case_id == Case.id)
        _delete(transaction, Case, Case.id.in_({row.case_id for row in rows}) & unused)
        unused = ~exists().where(Series.node_id == Node.id) & Node.seen_at.is_(None)
        _delete(transaction, Node, Node.id.in_({row.node_id for row in rows}) & unused)


def _withdraw_changes(transaction: Transaction, gone: Collection[int]) -> None:
    """Move each such change to the nearest results, so a decision holds if it is found again."""
    for change in transaction.scalars(select(Change)).all():
        ends = [name for name in _ENDS if getattr(change, name) in gone]
        if not ends:
            continue
        own = select(Result.id).filter_by(series_id=change.series_id)
        order = transaction.scalars(own.order_by(Result.measured_at, Result.id)).all()
        places = {result: place for place, result in enumerate(order)}
        left = [result for result in order if result not in gone]
        if change.kind == alerts.CPU or not left:
            transaction.delete(change)
            continue
        change.withdrawn = True
        for name in ends:
            place = places.get(getattr(change, name), 0)
            setattr(change, name, min(left, key=lambda result: abs(places[result] - place)))
    transaction.flush()


def _date_revisions_again(transaction: Transaction, revisions: Sequence[int]) -> None:
    """A revision is ordered by its first result, or by the commit time that a file gave it."""
    first = select(func.min(Result.measured_at)).where(Result.revision_id == Revision.id)
    in_a_run = exists().where(
        (Run.revision_id == Revision.id) | (Run.base_revision_id == Revision.id)
    )
    for batch in batches(revisions):
        query = select(Revision, first.scalar_subquery(), in_a_run).where(Revision.id.in_(batch))
        for revision, time, wanted in transaction.execute(query).all():
            if time is None and not wanted:
                transaction.delete(revision)
            elif time and abs(time - revision.first_measured_at) > _SAME_TIME:
                revision.first_measured_at = time
    transaction.flush()


def _delete(transaction: Transaction, table: Any, chosen: Any) -> None:
    transaction.execute(delete(table).where(chosen).execution_options(synchronize_session=False))
