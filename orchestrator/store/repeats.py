"""Finds the results of an import that are stored already, as when a file has grown."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import aliased

from benchfleet.orchestrator.store import histories
from benchfleet.orchestrator.store.database import Transaction, batches
from benchfleet.orchestrator.store.models import Result, Series


def find(
    transaction: Transaction,
    series: Sequence[int],
    run: int,
    last_old_id: int,
    undated: tuple[datetime, datetime],
) -> dict[int, int]:
    """Return, for each new result that repeats a stored one, the id of that one.

    Results above `last_old_id` in that run are new, and `undated` spans the times that were made up
    for them. Each stored result accounts for one new result, since a file may hold equal ones.
    """
    own = (Result.series_id, Result.value, Result.revision_id, Result.measured_at)
    columns = select(Result.id, Result.run_id, *own).order_by(Result.run_id != run, Result.id)
    repeats: dict[int, int] = {}
    vaguer = _vaguer_series(transaction, series)
    for portion in histories.in_portions(transaction, series):
        wanted = sorted({*portion, *(vaguer[number] for number in portion if number in vaguer)})
        queries = (columns.where(Result.series_id.in_(batch)) for batch in batches(wanted))
        rows, own_series = (
            [row for query in queries for row in transaction.execute(query)],
            {*portion},
        )
        new = [
            row
            for row in rows
            if row.run_id == run and row.id > last_old_id and row.series_id in own_series
        ]
        stored = defaultdict(list)
        for row in reversed(rows):  # They are taken from the end: this run's own first.
            if row.run_id != run or row.id <= last_old_id:
                for key in _keys(row):
                    stored[row.series_id, key].append(row)
        taken = set()
        for row in new:
            whole, by_time, by_revision = _keys(row)
            if undated[0] < row.measured_at <= undated[1]:
                key = by_revision if row.revision_id else whole
            else:  # A time to the microsecond is one measurement's, whatever revision it is given.
                key = by_time if row.measured_at.microsecond else whole
            # This run's own result is replaced, and not repeated, if its cpu is now known.
            elsewhere = stored[vaguer.get(row.series_id, 0), key]
            elsewhere[:] = [old for old in elsewhere if old.run_id != run]
            for candidates in (stored[row.series_id, key], elsewhere):
                while candidates and candidates[-1].id in taken:
                    candidates.pop()
                if candidates and row.id not in repeats:
                    repeats[row.id] = candidates.pop().id
                    taken.add(repeats[row.id])
    return repeats


def _vaguer_series(transaction: Transaction, series: Sequence[int]) -> dict[int, int]:
    """Return, for a series on a known cpu or device, that of its case and node with neither."""
    other = aliased(Series)
    alike = (other.case_id == Series.case_id) & (other.node_id == Series.node_id)
    query = select(Series.id, other.id).join(other, alike & (other.id != Series.id))
    query = query.where(other.cpu_id.is_(None), other.device_id.is_(None))
    found = (transaction.execute(query.where(Series.id.in_(batch))) for batch in batches(series))
    return {number: vaguer for rows in found for number, vaguer in rows}


def _keys(row: Any) -> tuple[object, object, object]:
    value, revision, time = row.value, row.revision_id, row.measured_at
    return (value, revision, time), (value, time), (value, revision)
