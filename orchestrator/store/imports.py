"""Stores another tool's results as one run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count, islice
from typing import Any

from sqlalchemy import delete, func, insert, select, update

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, KnownCpu
from benchfleet.agent.formats.units import conversion
from benchfleet.orchestrator.records import Kind, Request, State
from benchfleet.orchestrator.store import histories, nodes, runs
from benchfleet.orchestrator.store.database import Transaction, batches, id_of, insert_missing, now
from benchfleet.orchestrator.store.models import (
    RATE_COLUMNS,
    Node,
    Project,
    Result,
    Revision,
    Run,
    Samples,
    Series,
)
from benchfleet.orchestrator.store.series import (
    CaseSpec,
    StoredCase,
    new_names,
    refresh_latest,
    series_ids,
    stored_cases,
)

USUAL_MAIN_BRANCHES = ("main", "master", "trunk")
_CHUNK = 20_000  # Results in memory at a time.
_Table: Any = Result.__table__


@dataclass(frozen=True)
class Imported:
    run: int | None  # The earlier one, for the very same file; None if another had it all.
    results: int
    known: int  # Results that it had, and that were left out.
    outside_history: int  # Those of a dirty tree or a side branch.
    series: Sequence[int]


def run_with_hash(transaction: Transaction, file_hash: str) -> int | None:
    return transaction.scalar(select(Run.id).filter_by(file_hash=file_hash))


def set_main_branch(transaction: Transaction, project: str, branch: str) -> None:
    chosen = update(Project).filter_by(id=runs.project_id(transaction, project))
    transaction.execute(chosen.values(main_branch=branch))


def store(
    transaction: Transaction, entries: Iterable[Entry], file_hash: str, name: str
) -> Imported:
    """Each entry's origin has a project and a node."""
    stream, writer = iter(entries), _Writer(transaction, file_hash, name)
    while chunk := list(islice(stream, _CHUNK)):
        by_project = defaultdict(list)
        for entry in chunk:
            writer.date(entry)
            by_project[str(entry.origin.project)].append(entry)
        for project, own in by_project.items():
            writer.write(transaction.get_one(Project, runs.project_id(transaction, project)), own)
    return writer.finish()


class _Writer:
    def __init__(self, transaction: Transaction, file_hash: str, name: str) -> None:
        self._transaction, self._hash, self._name = transaction, file_hash, name
        self._now, self._run = now(transaction), 0
        self._cases: dict[tuple[int, str], StoredCase] = {}
        self._series: dict[tuple[int, str | None, KnownCpu | None], int] = {}
        self._environments: dict[tuple[tuple[str, str], ...], int] = {}
        self._written, self._undated = 0, self._now
        self._ties = count()  # Revisions of one date keep the file's order.

    def date(self, entry: Entry) -> None:
        """Results without a time are a microsecond apart, which keeps the file's order."""
        if entry.origin.time is None:
            self._undated += timedelta(microseconds=1)
            entry.origin = replace(entry.origin, time=self._undated)

    def write(self, project: Project, entries: list[Entry]) -> None:
        self._run = self._run or self._start_run(project)
        renamed = new_names(self._transaction, project.id)
        for entry in entries:
            entry.case = renamed.get(entry.case, entry.case)
        self._learn_cases(project, entries)
        self._learn_series(project, entries)
        revisions = self._revisions(project, entries)
        rows = [self._row(project, entry, revisions) for entry in entries]
        if any(entry.samples for entry in entries):
            ids = self._transaction.scalars(
                insert(_Table).returning(_Table.c.id, sort_by_parameter_order=True), rows
            )
            pairs = zip(ids.all(), entries, strict=True)
            raw = [
                {"result_id": at, "round": 0, "values": list(it.samples)}
                for at, it in pairs
                if it.samples
            ]
            self._transaction.execute(insert(Samples), raw)
        else:
            self._transaction.execute(insert(_Table), rows)
        self._written += len(rows)

    def _start_run(self, project: Project) -> int:
        run = Run(
            project_id=project.id,
            kind=Kind.IMPORT,
            state=State.DONE,
            request=runs.REQUEST.dump_python(Request(file=self._name), mode="json"),
            file_hash=self._hash,
            created_at=self._now,
            finished_at=self._now,
        )
        self._transaction.add(run)
        self._transaction.flush()
        return run.id

    def _learn_cases(self, project: Project, entries: list[Entry]) -> None:
        new: dict[str, CaseSpec] = {}
        for it in entries:
            if (project.id, it.case) not in self._cases and it.case not in new:
                suite = it.suite or (it.case.partition("/")[0] if "/" in it.case else project.name)
                new[it.case] = CaseSpec(it.case, suite, it.params, it.unit, it.better)
        for name, case in stored_cases(self._transaction, project.id, list(new.values())).items():
            self._cases[project.id, name] = case

    def _learn_series(self, project: Project, entries: list[Entry]) -> None:
        new: dict[tuple[str | None, KnownCpu | None], set[int]] = defaultdict(set)
        for it in entries:
            case, where = self._cases[project.id, it.case].id, (it.origin.node, it.origin.cpu)
            if (case, *where) not in self._series:
                new[where].add(case)
        for (name, cpu), cases in new.items():
            node = id_of(self._transaction, Node, {"name": name})
            cpu_id = nodes.cpu_id(self._transaction, cpu) if cpu else None
            if cpu_id:  # A node that has been probed knows better.
                self._transaction.execute(
                    update(Node).filter_by(id=node, seen_at=None).values(cpu_id=cpu_id)
                )
            for case, series in series_ids(self._transaction, list(cases), node, cpu_id).items():
                self._series[case, name, cpu] = series

    def _revisions(self, project: Project, entries: list[Entry]) -> dict[str, int]:
        origins = {it.origin.revision: it.origin for it in reversed(entries) if it.origin.revision}
        rows = [
            {
                "project_id": project.id,
                "name": name,
                "branch": origin.branch,
                "position": origin.committed and int(origin.committed.timestamp()),
                "first_measured_at": (origin.time or self._now)
                + timedelta(microseconds=next(self._ties)),
            }
            for name, origin in reversed(origins.items())
        ]
        insert_missing(self._transaction, Revision, rows)
        for row in rows:  # Another tool's file may have brought it without its place.
            if row["position"]:
                unplaced = update(Revision).filter_by(
                    project_id=project.id, name=row["name"], position=None
                )
                self._transaction.execute(unplaced.values(position=row["position"]))
        query = select(Revision.name, Revision.id).filter_by(project_id=project.id)
        found = (
            self._transaction.execute(query.where(Revision.name.in_(it)))
            for it in batches(list(origins))
        )
        return {row.name: row.id for batch in found for row in batch}

    def _row(self, project: Project, entry: Entry, revisions: dict[str, int]) -> dict[str, Any]:
        case, origin = self._cases[project.id, entry.case], entry.origin
        factor = conversion(entry.unit, case.unit)
        if factor is None or entry.better != case.better:
            raise BadInput(
                f'case "{entry.case}" is in {case.unit} with {case.better} being better, and '
                f"here in {entry.unit} with {entry.better} being better"
            )
        main = (project.main_branch,) if project.main_branch else USUAL_MAIN_BRANCHES
        row = {
            "series_id": self._series[case.id, origin.node, origin.cpu],
            "run_id": self._run,
            "revision_id": revisions.get(origin.revision or ""),
            "environment_id": self._environment(entry),
            "in_history": not origin.dirty and (origin.branch is None or origin.branch in main),
            "measured_at": origin.time,
            "status": entry.status.value,
            "reason": entry.reason and entry.reason.replace("\0", ""),
            "value": entry.value and entry.value * factor,
            "spread": entry.spread,
            "threads": entry.threads,
            "counters": entry.counters,
        }
        return row | {column: entry.rates.get(unit) for unit, column in RATE_COLUMNS.items()}

    def _environment(self, entry: Entry) -> int | None:
        if not (facts := entry.origin.environment):
            return None
        if (key := tuple(facts.items())) not in self._environments:
            self._environments[key] = nodes.environment_id(self._transaction, facts)
        return self._environments[key]

    def finish(self) -> Imported:
        series = list(self._series.values())
        known = _drop_known(self._transaction, self._run, series, (self._now, self._undated))
        if known == self._written:
            self._transaction.execute(delete(Run).filter_by(id=self._run))
            return Imported(None, 0, known, 0, ())
        refresh_latest(self._transaction, series)
        outside = select(func.count()).where(Result.run_id == self._run, ~Result.in_history)
        return Imported(
            self._run,
            self._written - known,
            known,
            self._transaction.scalars(outside).one(),
            series,
        )


def _drop_known(
    transaction: Transaction, run: int, series: Sequence[int], undated: tuple[datetime, datetime]
) -> int:
    """A file that grew, or was saved again, repeats results. `undated` spans the made-up times."""
    older = select(Series.id).where(Series.latest_result_id.is_not(None))
    known = [
        it
        for batch in batches(series)
        for it in transaction.scalars(older.where(Series.id.in_(batch)))
    ]
    columns = select(
        Result.id,
        Result.run_id,
        Result.series_id,
        Result.value,
        Result.revision_id,
        Result.measured_at,
    )
    repeated = []
    for portion in histories.in_portions(transaction, known):
        rows = [
            row
            for it in batches(portion)
            for row in transaction.execute(columns.where(Result.series_id.in_(it)))
        ]
        old = {mark for _, owner, *rest in rows if owner != run for mark in _marks(*rest)}
        for result, owner, one, value, revision, time in rows:
            whole, by_time, by_revision = _marks(one, value, revision, time)
            if undated[0] < time <= undated[1]:
                mark = by_revision if revision else None
            else:  # A time to the microsecond is one measurement's, whatever revision it is given.
                mark = by_time if time.microsecond else whole
            if owner == run and mark in old:
                repeated.append(result)
    for batch in batches(repeated):
        transaction.execute(delete(Samples).where(Samples.result_id.in_(batch)))
        transaction.execute(delete(_Table).where(_Table.c.id.in_(batch)))
    return len(repeated)


def _marks(*result: Any) -> tuple[object, object, object]:
    series, value, revision, time = result
    return (series, value, revision, time), (series, value, time), (series, value, revision)
