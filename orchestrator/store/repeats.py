"""Finds the results of an import that are stored already, as when a file has grown."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import aliased

from benchfleet.orchestrator.model.toolchains import differing
from benchfleet.orchestrator.store import history, nodes
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, in_batches

_Measurement = tuple[int, int | None]  # A run and a revision.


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

    A rerun has the same sizes and counts as the run before it. So a result without a time repeats
    nothing in a run with which its file disagrees on another value of that revision.
    """
    labels = nodes.toolchain_labels(transaction)

    @cache
    def are_unlike(*environments: int) -> bool:
        return bool(differing([labels.get(number, {}) for number in environments]))

    def may_repeat(new: Any, old: Any) -> bool:
        """A count can be the same with another toolchain, or in a dirty tree."""
        return (new.dirty or not old.dirty) and not are_unlike(
            new.environment_id, old.environment_id
        )

    columns = select(db.Result.id, db.Result.run_id, db.Result.series_id, db.Result.value)
    columns = columns.add_columns(db.Result.revision_id, db.Result.measured_at)
    columns = columns.add_columns(db.Result.environment_id, db.Result.dirty)
    columns = columns.order_by(db.Result.run_id != run, db.Result.id)
    searched, repeats, taken = _to_search(transaction, series), dict[int, int](), set[int]()
    undated_repeats, contradicted = dict[int, _Measurement](), set[_Measurement]()
    for portion in history.in_portions(transaction, list(searched)):
        wanted = sorted({other for number in portion for other in (number, *searched[number])})
        stored, new, members = defaultdict(list), [], set(portion)
        rows = list(in_batches(transaction, columns, db.Result.series_id, wanted))
        for row in reversed(rows):
            if row.run_id != run or row.id <= last_old_id:
                for key in _keys(row):
                    stored[row.series_id, key].append(row)  # Taken from the end: this run's first.
            elif row.series_id in members:
                new.append(row)
        for row in reversed(new):
            whole, by_time, by_revision = _keys(row)
            if is_undated := undated[0] < row.measured_at <= undated[1]:
                key = by_revision if row.revision_id else whole
            else:  # A time to the microsecond is one measurement's, whatever revision it is given.
                key = by_time if row.measured_at.microsecond else whole
            for other in searched[row.series_id]:
                candidates = stored[other, key]
                # This run's own result is replaced, and not repeated, if its cpu is now known.
                while candidates and (
                    candidates[-1].id in taken
                    or (other != row.series_id and candidates[-1].run_id == run)
                ):
                    candidates.pop()
                free = (old for old in reversed(candidates) if old.id not in taken)
                if old := next((old for old in free if may_repeat(row, old)), None):
                    repeats[row.id] = old.id
                    taken.add(old.id)
                    if is_undated and old.run_id != run:
                        undated_repeats[row.id] = old.run_id, old.revision_id
                    break
        unmatched = {(row.series_id, row.revision_id) for row in new if row.id not in repeats}
        contradicted |= {
            (old.run_id, old.revision_id)
            for old in rows
            if old.id not in taken and (old.series_id, old.revision_id) in unmatched
        }
    return {
        new: old for new, old in repeats.items() if undated_repeats.get(new) not in contradicted
    }


def _to_search(transaction: Transaction, series: Sequence[int]) -> dict[int, list[int]]:
    """Return where each series' results may be: in itself, or where no cpu was known for it."""
    other, found = aliased(db.Series), defaultdict(list)
    alike = (other.metric_id == db.Series.metric_id) & (other.node_id == db.Series.node_id)
    alike &= (other.id == db.Series.id) | (other.cpu_id.is_(None) & other.device_id.is_(None))
    query = select(db.Series.id, other.id).join(other, alike)
    query = query.where(other.latest_result_id.is_not(None)).order_by(other.id != db.Series.id)
    for number, place in in_batches(transaction, query, db.Series.id, series):
        found[number].append(place)
    return dict(found)


def _keys(row: Any) -> tuple[object, object, object]:
    value, revision, time = row.value, row.revision_id, row.measured_at
    return (value, revision, time), (value, time), (value, revision)
