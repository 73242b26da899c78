"""Takes results out again, and with them whatever rested on them alone."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import delete, exists, func, select

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.alerts import OF_MACHINES
from benchfleet.orchestrator.store import alerts, investigations, runs
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.cases import refresh_latest
from benchfleet.orchestrator.store.database import Transaction, batches, in_batches, lock_histories

_ENDS = ("before_id", "result_id", "after_id")
_SAME_TIME = timedelta(minutes=1)  # A revision's time is a little off its first result's.


def delete_run(transaction: Transaction, run: int) -> tuple[int, list[int]]:
    """Delete a run, and return the number of its results, and the series that had them."""
    lock_histories(transaction)
    if not (record := runs.get(transaction, run)).state.ended:
        raise BadInput(f"run {run} is still {record.state}: cancel it first")
    results = transaction.scalars(select(db.Result.id).filter_by(run_id=run)).all()
    series = delete_results(transaction, results)
    investigations.forget_run(transaction, run)
    jobs = select(db.Job.id).filter_by(run_id=run)
    for table in (db.Trial, db.Explanation, db.Check, db.Round):
        _delete(transaction, table, table.job_id.in_(jobs))
    for owned in (db.Job, db.Submitter):
        _delete(transaction, owned, owned.run_id == run)
    _delete(transaction, db.Run, db.Run.id == run)
    return len(results), series


def delete_results(transaction: Transaction, results: Sequence[int]) -> list[int]:
    """Delete results, withdraw the changes that rest on them, and return their series."""
    query = select(db.Result.series_id, db.Result.revision_id).distinct()
    rows = list(in_batches(transaction, query, db.Result.id, results))
    series, revisions = {row[0] for row in rows}, {row[1] for row in rows if row[1]}
    alerts.lock(transaction)
    _withdraw_changes(transaction, set(results))
    discard(transaction, results)
    refresh_latest(transaction, sorted(series))
    drop_empty_series(transaction, sorted(series))
    _date_revisions_again(transaction, sorted(revisions))
    return sorted(series)


def discard(transaction: Transaction, results: Sequence[int]) -> None:
    """Delete results on which nothing rests."""
    for batch in batches(results):
        for table in (db.Samples, db.Attachment):
            _delete(transaction, table, table.result_id.in_(batch))
        _delete(transaction, db.Result, db.Result.id.in_(batch))


def drop_empty_series(transaction: Transaction, series: Sequence[int]) -> None:
    """Delete those without results, and any metric, case or imported node that then has none.

    A metric that is gone can be imported again in another unit.
    """
    for batch in batches(series):
        empty = db.Series.id.in_(batch) & ~exists().where(db.Result.series_id == db.Series.id)
        rows = transaction.execute(select(db.Series.case_id, db.Series.node_id).where(empty)).all()
        _delete(transaction, db.Series, empty)
        cases = {row.case_id for row in rows}
        unused = ~exists().where(db.Series.metric_id == db.Metric.id)
        _delete(transaction, db.Metric, db.Metric.case_id.in_(cases) & unused)
        unused = ~exists().where(db.Metric.case_id == db.Case.id)
        unused &= ~exists().where(db.FormerName.case_id == db.Case.id)
        _delete(transaction, db.Case, db.Case.id.in_(cases) & unused)
        unused = ~exists().where(db.Series.node_id == db.Node.id) & db.Node.seen_at.is_(None)
        _delete(transaction, db.Node, db.Node.id.in_({row.node_id for row in rows}) & unused)


def _withdraw_changes(transaction: Transaction, gone: Collection[int]) -> None:
    """Move each such change to the nearest results, so a decision holds if it is found again."""
    for change in transaction.scalars(select(db.Change)).all():
        ends = [name for name in _ENDS if getattr(change, name) in gone]
        if not ends:
            continue
        of_series = select(db.Result.id).filter_by(series_id=change.series_id)
        order = transaction.scalars(of_series.order_by(db.Result.measured_at, db.Result.id)).all()
        places = {result: place for place, result in enumerate(order)}
        left = [result for result in order if result not in gone]
        if change.kind in OF_MACHINES or not left:
            transaction.delete(change)
            continue
        change.withdrawn, change.paired = True, False
        for name in ends:
            place = places.get(getattr(change, name), 0)
            setattr(change, name, min(left, key=lambda result: abs(places[result] - place)))
    transaction.flush()


def _date_revisions_again(transaction: Transaction, revisions: Sequence[int]) -> None:
    """Date each revision by its first result that is left, and delete one that has no use."""
    first = select(func.min(db.Result.measured_at)).where(db.Result.revision_id == db.Revision.id)
    sides = (db.Run.revision_id == db.Revision.id) | (db.Run.base_revision_id == db.Revision.id)
    query = select(db.Revision, first.scalar_subquery(), exists().where(sides))
    for batch in batches(revisions):
        rows = transaction.execute(query.where(db.Revision.id.in_(batch))).all()
        for revision, time, wanted in rows:
            if time is None and not wanted:
                transaction.delete(revision)
            elif time and abs(time - revision.first_measured_at) > _SAME_TIME:
                revision.first_measured_at = time
    transaction.flush()


def _delete(transaction: Transaction, table: Any, chosen: Any) -> None:
    transaction.execute(delete(table).where(chosen).execution_options(synchronize_session=False))
