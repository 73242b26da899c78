"""The one writer of results, whether they come from a round or from a file."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import count
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import delete, insert, select, update

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, KnownCpu, KnownDevice, Origin
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import MAX_NAME, storable
from benchfleet.kernels.gpu.names import CPU
from benchfleet.orchestrator.model import intervals
from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.model.options import USUAL_MAIN_BRANCHES
from benchfleet.orchestrator.store import cases, first_metrics, nodes, runs
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.bulk import insert_columns
from benchfleet.orchestrator.store.cases import MetricKey, key_of
from benchfleet.orchestrator.store.database import (
    Transaction,
    caller_of,
    id_of,
    in_batches,
    insert_missing,
)
from benchfleet.orchestrator.store.metrics import StoredMetric
from benchfleet.orchestrator.store.series import new_names

Combine = Callable[[Entry, Entry], Entry | None]  # Of a result so far, and one more round of it.
_Columns = dict[str, list[Any]]  # Each has a value for every entry.
_RESULTS: Any = db.Result.__table__
_AS_IN_ENTRY = (
    *("reason", "value", "spread", "warned_rounds", "warning", "threads"),
    *("least", "rounds", "clock_hz"),
)
_REVISION_FACTS = ("position", "branch", "subject")


class _Where(NamedTuple):
    """What sets a metric's series apart."""

    node: str | None
    cpu: KnownCpu | None
    device: KnownDevice | None
    statistic: str | None


class Writer:
    """Adds results to one run. Each entry's origin has a project, a node and a time."""

    def __init__(self, transaction: Transaction, run: int, main_branch: str | None = None) -> None:
        """With `main_branch`, that becomes the main branch of each project that is written to."""
        self._transaction, self._run, self._main_branch = transaction, run, main_branch
        self._metrics: dict[int, dict[MetricKey, StoredMetric]] = defaultdict(dict)  # By project.
        self._series: dict[_Where, dict[int, int]] = defaultdict(dict)  # Then by metric.
        self._terms_seen: set[tuple[object, ...]] = set()
        self._environments: dict[tuple[tuple[str, str], ...], int] = {}
        self._ties = count()  # Revisions of one date keep the order in which they come.

    @property
    def series(self) -> list[int]:
        return sorted({series for found in self._series.values() for series in found.values()})

    def add(self, entries: Sequence[Entry]) -> None:
        """Store each entry as a result of its own. One in a unit that does not fit is refused."""
        by_project = defaultdict(list)
        for entry in entries:
            by_project[str(entry.origin.project)].append(entry)
        for project, of_project in by_project.items():
            metrics, places = self._place(project, of_project)
            converted = list(map(StoredMetric.converted, metrics, of_project))
            columns = places | _values(converted)
            if any(entry.samples or entry.attachments for entry in converted):
                self._add_raw(dict(zip(self._insert(_rows(columns)), converted, strict=True)), 0)
            else:  # Without the new ids, it is several times as quick.
                insert_columns(self._transaction, _RESULTS, columns)

    def add_round(self, entries: Sequence[Entry], number: int, combine: Combine) -> None:
        """Merge one round of one project into the result that the run has in each series."""
        metrics, places = self._place(str(entries[0].origin.project), entries)
        placed = zip(entries, metrics, _rows(places), strict=True)
        of_run = select(_RESULTS).where(_RESULTS.c.run_id == self._run)
        rows = in_batches(self._transaction, of_run, _RESULTS.c.series_id, self.series)
        earlier, updates, new, raw = {row.series_id: row for row in rows}, [], [], {}
        # A renamed case may come under both its names, and still has one result.
        by_series = {row["series_id"]: (entry, stored, row) for entry, stored, row in placed}
        for entry, stored, row in by_series.values():
            try:
                entry = stored.converted(entry)
            except BadInput as error:
                entry = Entry(entry.case, status=Status.FAILED, reason=str(error))
            old = earlier.get(row["series_id"])
            if not (combined := combine(_so_far(old), entry)):
                continue
            row |= _rows(_values([combined]))[0]
            if old:
                updates.append(row | {"id": old.id})
                raw[old.id] = entry
            else:
                new.append((row, entry))
        if updates:
            self._transaction.execute(update(db.Result), updates)
        raw |= zip(self._insert([row for row, _ in new]), (entry for _, entry in new), strict=True)
        self._add_raw(raw, number)
        cases.refresh_latest(self._transaction, [row["series_id"] for row, _ in new])

    def _insert(self, rows: list[dict[str, Any]]) -> Sequence[int]:
        adding = insert(_RESULTS).returning(_RESULTS.c.id, sort_by_parameter_order=True)
        return self._transaction.scalars(adding, rows).all() if rows else []

    def _add_raw(self, entries: dict[int, Entry], number: int) -> None:
        """Store each result's samples of one round, and replace its attachments."""
        rows = [
            {"result_id": result, "round": number, "values": list(entry.samples)}
            for result, entry in entries.items()
            if entry.samples
        ]
        if rows:
            self._transaction.execute(insert(db.Samples), rows)
        for result, entry in entries.items():
            for name, content in (entry.attachments or {}).items():
                key = {"result_id": result, "name": name}
                self._transaction.execute(delete(db.Attachment).filter_by(**key))
                self._transaction.execute(insert(db.Attachment).values(**key, content=content))

    def _place(self, name: str, entries: Sequence[Entry]) -> tuple[list[StoredMetric], _Columns]:
        """Return the entries' stored metrics, and the columns that say where they belong."""
        project = self._transaction.get_one(db.Project, runs.project_id(self._transaction, name))
        is_another = self._main_branch not in (None, project.main_branch)
        if is_another and (caller := caller_of(self._transaction)):
            caller.require(Scope.ADMIN, "change a project's main branch")
        project.main_branch = self._main_branch or project.main_branch
        metrics = self._learn_metrics(project, entries)
        series = self._learn_series(entries, metrics)
        revisions, origins = self._revisions(project, entries), [entry.origin for entry in entries]
        mains = (None, project.main_branch) if project.main_branch else (None, *USUAL_MAIN_BRANCHES)
        return metrics, {
            "series_id": series,
            "run_id": [self._run] * len(entries),
            "revision_id": [revisions.get(origin.revision) for origin in origins],
            "environment_id": list(map(self._environment, origins)),
            "in_history": [
                origin.may_feed_history and origin.branch in mains and not origin.dirty
                for origin in origins
            ],
            "dirty": [origin.dirty for origin in origins],
            "measured_at": [origin.time for origin in origins],
        }

    def _learn_metrics(self, project: db.Project, entries: Sequence[Entry]) -> list[StoredMetric]:
        """Give entries their cases' present names, and return each one's stored metric."""
        renamed, known = new_names(self._transaction, project.name), self._metrics[project.id]
        for entry in entries if renamed else ():
            entry.case = renamed.get(entry.case, entry.case)
        first_metrics.choose(self._transaction, project.id, entries)
        keys, news = [], []
        for entry in entries:
            keys.append(key_of(entry))
            terms = project.id, keys[-1], entry.metric.better, entry.value is None
            if terms not in self._terms_seen:
                self._terms_seen.add(terms)
                news.append(entry)
        if news:
            known |= cases.stored_metrics(self._transaction, project, news)
        return [known[key] for key in keys]

    def _learn_series(self, entries: Sequence[Entry], metrics: Sequence[StoredMetric]) -> list[int]:
        """Return each entry's series, and make any that is new."""
        transaction, new = self._transaction, defaultdict[_Where, set[StoredMetric]](set)
        on_a_device, places, where, known = set(), [], None, dict[int, int]()
        for entry, stored in zip(entries, metrics, strict=True):
            origin = entry.origin
            if where != (parts := (origin.node, origin.cpu, origin.device, entry.statistic)):
                known = self._series[where := _Where(*parts)]
            places.append(known)
            if where and stored.id not in known:
                new[where].add(stored)
                if entry.params.get("device", CPU) != CPU:
                    on_a_device.add(stored.id)
        devices = Counter((stored.id, where.node) for where in new for stored in new[where])
        for where, due in new.items():
            name, cpu, device, statistic = where
            node = id_of(transaction, db.Node, {"name": name})
            cpu_id = nodes.imported_cpu_id(transaction, node, cpu) if cpu else None
            hardware = node, cpu_id, nodes.device_id(transaction, device) if device else None
            if device:  # The history of a case that only ever had this device goes on.
                alone = [stored.id for stored in due if devices[stored.id, name] == 1]
                cases.adopt_device(transaction, alone, hardware)
            # A case that is skipped for want of its device belongs to the series that it had.
            last = {} if device else cases.last_devices(transaction, list(on_a_device), hardware)
            for device_id in {last.get(stored.id, hardware[2]) for stored in due}:
                chosen = [stored for stored in due if last.get(stored.id, hardware[2]) == device_id]
                hardware_used = node, cpu_id, device_id
                self._series[where] |= cases.series_ids(
                    transaction, chosen, hardware_used, statistic
                )
        return [known[stored.id] for known, stored in zip(places, metrics, strict=True)]

    def _revisions(self, project: db.Project, entries: Sequence[Entry]) -> dict[str | None, int]:
        origins = {entry.origin.revision: entry.origin for entry in reversed(entries)}
        rows: list[dict[str, Any]] = [
            {
                "project_id": project.id,
                "name": name,
                "branch": origin.branch,
                "subject": storable(origin.subject or "")[:MAX_NAME] or None,
                "position": origin.committed and int(origin.committed.timestamp()),
                "first_measured_at": origin.time + timedelta(microseconds=next(self._ties)),
            }
            for name, origin in reversed(origins.items())
            if name and origin.time
        ]
        insert_missing(self._transaction, db.Revision, rows)
        given = {row["name"]: row for row in rows}
        query = select(db.Revision.__table__).filter_by(project_id=project.id)
        stored = list(in_batches(self._transaction, query, db.Revision.name, list(given)))
        for revision in stored:  # A run or another file may have brought it without these facts.
            lacking = (fact for fact in _REVISION_FACTS if getattr(revision, fact) is None)
            row = given[revision.name]
            if learnt := {fact: row[fact] for fact in lacking if row[fact]}:
                filling = update(db.Revision).filter_by(id=revision.id)
                self._transaction.execute(filling.values(learnt))
        return {revision.name: revision.id for revision in stored}

    def _environment(self, origin: Origin) -> int | None:
        if not (facts := origin.environment):
            return None
        if (key := tuple(facts.items())) not in self._environments:
            self._environments[key] = nodes.environment_id(self._transaction, facts)
        return self._environments[key]


def _so_far(row: Any) -> Entry:
    """Return what earlier rounds have left in a result, which may not exist yet."""
    if row is None:
        return Entry("")
    rounds = {"round_values": row.round_values or (), "warned_rounds": row.warned_rounds}
    return Entry("", warning=row.warning, round_cycles=row.round_cycles or (), **rounds)


def _values(entries: Sequence[Entry]) -> _Columns:
    return {
        **{name: list(map(attrgetter(name), entries)) for name in _AS_IN_ENTRY},
        "status": [str(entry.status) for entry in entries],
        "round_values": [list(entry.round_values) or None for entry in entries],
        "estimated_cycles": [entry.cycles for entry in entries],
        "round_cycles": [list(entry.round_cycles) or None for entry in entries],
        "interval_ratio": [
            intervals.interval_ratio(entry.margin or intervals.margin(entry.round_values))
            for entry in entries
        ],
        "counters": [entry.counters or None for entry in entries],
        **{
            column: [entry.rates.get(unit) for entry in entries]
            for unit, column in db.RATE_COLUMNS.items()
        },
    }


def _rows(columns: _Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
