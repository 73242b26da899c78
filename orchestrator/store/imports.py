"""Stores another tool's results as one run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy import delete, exists, func, insert, select, update
from sqlalchemy.orm import aliased

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, KnownCpu
from benchfleet.agent.formats.units import conversion
from benchfleet.orchestrator.records import Kind, Request, State
from benchfleet.orchestrator.store import nodes, runs
from benchfleet.orchestrator.store.database import Transaction, batches, id_of, insert_missing, now
from benchfleet.orchestrator.store.models import (
    RATE_COLUMNS,
    Node,
    Project,
    Result,
    Revision,
    Run,
    Samples,
)
from benchfleet.orchestrator.store.series import (
    CaseSpec,
    StoredCase,
    refresh_latest,
    series_ids,
    stored_cases,
)

USUAL_MAIN_BRANCHES = ("main", "master", "trunk")
_CHUNK = 20_000  # Results in memory at a time.
_Table: Any = Result.__table__


@dataclass(frozen=True)
class Imported:
    run: int | None  # None if the database had every result already.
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
        self._written = 0

    def write(self, project: Project, entries: list[Entry]) -> None:
        self._run = self._run or self._start_run(project)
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
                "first_measured_at": origin.time or self._now,
            }
            for name, origin in reversed(origins.items())
        ]
        insert_missing(self._transaction, Revision, rows)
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
            "measured_at": origin.time or self._now,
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
        known = _drop_known(self._transaction, self._run, self._now)
        if known == self._written:
            self._transaction.execute(delete(Run).filter_by(id=self._run))
            return Imported(None, 0, known, 0, ())
        series = list(self._series.values())
        refresh_latest(self._transaction, series)
        outside = select(func.count()).where(Result.run_id == self._run, ~Result.in_history)
        return Imported(
            self._run,
            self._written - known,
            known,
            self._transaction.scalars(outside).one(),
            series,
        )


def _drop_known(transaction: Transaction, run: int, undated: datetime) -> int:
    """A file that grew, or was saved again, repeats results: the same value at the same time.

    A result without a time is recognised by its revision instead.
    """
    old = aliased(Result)
    twin = exists().where(
        old.series_id == Result.series_id,
        old.run_id != run,
        old.value.is_not_distinct_from(Result.value),
        old.revision_id.is_not_distinct_from(Result.revision_id),
    )
    dated = twin.where(old.measured_at == Result.measured_at)
    by_revision = (Result.measured_at == undated) & twin.where(
        old.revision_id == Result.revision_id
    )
    repeated = transaction.scalars(
        select(Result.id).where(Result.run_id == run, dated | by_revision)
    ).all()
    for batch in batches(repeated):
        transaction.execute(delete(Samples).where(Samples.result_id.in_(batch)))
        transaction.execute(delete(_Table).where(_Table.c.id.in_(batch)))
    return len(repeated)
