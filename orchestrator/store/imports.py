"""Stores a file's results as one run, without those that are stored already."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import chain, islice

from sqlalchemy import func, or_, select, update

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.metrics import UNKNOWN
from benchfleet.orchestrator.model.options import ImportOptions
from benchfleet.orchestrator.model.results import Imported
from benchfleet.orchestrator.model.runs import IMPORT, Run, Submission
from benchfleet.orchestrator.store import deletion, repeats, runs, variants
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.cases import refresh_latest
from benchfleet.orchestrator.store.database import Transaction, in_batches, visible
from benchfleet.orchestrator.store.series import with_misdirected
from benchfleet.orchestrator.store.writer import Writer

_CHUNK = 20_000  # Results in memory at a time.


def run_with_hash(transaction: Transaction, file_hash: str) -> Run | None:
    run = transaction.scalar(select(db.Run.id).filter_by(file_hash=file_hash))
    return runs.get(transaction, run) if run else None


def requests(transaction: Transaction) -> dict[int, object]:
    """Return the stored request of every import, by run."""
    query = select(db.Run.id, db.Run.request).filter_by(kind=IMPORT).order_by(db.Run.id)
    return dict(transaction.execute(query.join(db.Project).where(visible(transaction))).all())


class Import:
    """One file on its way in. If an earlier run has its hash, that run is corrected."""

    def __init__(self, transaction: Transaction, file_hash: str, options: ImportOptions) -> None:
        self._transaction, self._hash, self._options = transaction, file_hash, options
        self._earlier = run_with_hash(transaction, file_hash)
        self._last_old_id = transaction.scalar(select(func.max(db.Result.id))) or 0
        self._repeated: dict[int, int] = {}  # A new result's id → that of the one that it repeats.
        self._undated = self._written = 0

    def store(self, entries: Iterable[Entry], *, may_replace: bool = True) -> Imported:
        """Store entries, each with a project and a node. The caller sets the run's request."""
        directions = select(db.Metric.id, db.Metric.better)
        before = dict(self._transaction.execute(directions).all())
        done, series = self._store(entries, may_replace)
        query = directions.join(db.Series, db.Series.metric_id == db.Metric.id)
        after = dict(in_batches(self._transaction, query, db.Series.id, series))
        redirected = sum(before.get(metric, better) != better for metric, better in after.items())
        if redirected:
            done = replace(done, series=with_misdirected(self._transaction, series))
        return replace(done, redirected=redirected, undirected=[*after.values()].count(UNKNOWN))

    def _store(self, entries: Iterable[Entry], may_replace: bool) -> tuple[Imported, list[int]]:
        """Return what was done, and all series that the entries belong to."""
        transaction, stream = self._transaction, iter(entries)
        first = next(stream)
        blank = Submission(IMPORT, str(first.origin.project), {})
        self._run = run = self._earlier or runs.add_import(transaction, blank, self._hash)
        writer = Writer(transaction, run.id, self._options.main_branch)
        dated = self._dated(chain([first], stream))
        while chunk := list(islice(dated, _CHUNK)):
            writer.add(chunk)
        corrected = self._drop_repeats(writer.series)
        separated = variants.separate(transaction, writer.series)
        corrected += self._drop_repeats(separated)
        series = sorted({*writer.series, *separated})
        refresh_latest(transaction, series)
        deletion.drop_empty_series(transaction, series)
        of_run = select(db.Result.id).filter_by(run_id=run.id)
        old = transaction.scalars(of_run.where(db.Result.id <= self._last_old_id))
        if wrong := sorted({*old} - {*self._repeated.values()}):
            if not may_replace:
                raise BadInput(
                    f"it reads differently from run {run.id}, whose options are not on record: "
                    f"use `benchfleet runs delete {run.id}`, and import it with all of them"
                )
            series = sorted({*series, *deletion.delete_results(transaction, wrong)})
        known = len(self._repeated)
        if known == self._written and not self._earlier:
            deletion.delete_run(transaction, run.id)
            return Imported(None, 0, known, 0, series if corrected else (), corrected), series
        outside = of_run.with_only_columns(func.count()).where(~db.Result.in_history)
        counts = self._written - known, known, transaction.scalars(outside).one()
        return Imported(run.id, *counts, series, corrected + len(wrong), len(separated)), series

    def _dated(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Give results without a time the run's, a microsecond apart, which keeps their order."""
        for entry in entries:
            self._written += 1
            if entry.origin.time is None:
                self._undated += 1
                time = self._run.created_at + timedelta(microseconds=self._undated)
                entry.origin = replace(entry.origin, time=time)
            yield entry

    def _drop_repeats(self, series: Sequence[int]) -> int:
        """Drop new results that repeat stored ones, and count the stored ones that were corrected.

        --branch corrects only for a file that comes again, since a new one can hold leftovers.
        """
        transaction, start = self._transaction, self._run.created_at
        undated = start, start + timedelta(microseconds=self._undated)
        found = repeats.find(transaction, series, self._run.id, self._last_old_id, undated)
        self._repeated |= found
        branch, main_branch, changed = self._options.branch, self._options.main_branch, []
        if (self._earlier and branch) or (main_branch and not branch):
            flags, both = select(db.Result.id, db.Result.in_history), [*found, *found.values()]
            feeds = dict(in_batches(transaction, flags, db.Result.id, both))
            wrong = (old for new, old in found.items() if feeds[new] != feeds[old])
            changed = [{"id": old, "in_history": not feeds[old]} for old in wrong]
        if changed:
            transaction.execute(update(db.Result), changed)
        completed = self._complete(found)
        deletion.discard(transaction, list(found))
        return len({row["id"] for row in changed} | completed)

    def _complete(self, repeated: dict[int, int]) -> set[int]:
        """Give stored results what only their repeats have, and return those that gained by it."""
        details = (db.Result.least, db.Result.rounds, db.Result.interval_ratio)
        query = select(db.Result.id, *details).where(
            or_(*(column.is_not(None) for column in details))
        )
        offered = list(in_batches(self._transaction, query, db.Result.id, list(repeated)))
        olds = [repeated[row.id] for row in offered]
        lacking = {*olds} - {
            row.id for row in in_batches(self._transaction, query, db.Result.id, olds)
        }
        rows = (row._asdict() | {"id": repeated[row.id]} for row in offered)
        if lacking:
            self._transaction.execute(
                update(db.Result), [row for row in rows if row["id"] in lacking]
            )
        return lacking
