"""Finds the results of an import that are stored already, as when a file has grown."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import select

from benchfleet.orchestrator.store import histories
from benchfleet.orchestrator.store.database import Transaction, batches
from benchfleet.orchestrator.store.models import Result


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
    for portion in histories.in_portions(transaction, series):
        queries = (columns.where(Result.series_id.in_(batch)) for batch in batches(portion))
        rows = [row for query in queries for row in transaction.execute(query)]
        new = [row for row in rows if row.run_id == run and row.id > last_old_id]
        stored = defaultdict(list)
        for row in reversed(rows):  # They are taken from the end: this run's own first.
            if row.run_id != run or row.id <= last_old_id:
                for key in _keys(row):
                    stored[key].append(row.id)
        taken = set()
        for row in new:
            whole, by_time, by_revision = _keys(row)
            if undated[0] < row.measured_at <= undated[1]:
                key = by_revision if row.revision_id else whole
            else:  # A time to the microsecond is one measurement's, whatever revision it is given.
                key = by_time if row.measured_at.microsecond else whole
            while stored[key] and stored[key][-1] in taken:
                stored[key].pop()
            if stored[key]:
                repeats[row.id] = stored[key].pop()
                taken.add(repeats[row.id])
    return repeats


def _keys(row: Any) -> tuple[object, object, object]:
    same = row.series_id, row.value
    return (
        (*same, row.revision_id, row.measured_at),
        (*same, row.measured_at),
        (*same, row.revision_id),
    )
