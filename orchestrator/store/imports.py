"""Stores another tool's results as one run."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count, islice
from typing import Any

from sqlalchemy import delete, exists, func, insert, select, update
from sqlalchemy.orm import aliased

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, KnownCpu, KnownDevice
from benchfleet.agent.formats.units import conversion
from benchfleet.orchestrator.records import ImportOptions, Kind, Request, RunRecord, State
from benchfleet.orchestrator.store import deletion, nodes, repeats, runs, variants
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
    adopt_device,
    new_names,
    refresh_latest,
    series_ids,
    stored_cases,
)

USUAL_MAIN_BRANCHES = ("main", "master", "trunk")
_CHUNK = 20_000  # Results in memory at a time.
_Table: Any = Result.__table__
_Where = tuple[str | None, KnownCpu | None, KnownDevice | None]  # A node, its cpu and a device.


@dataclass(frozen=True)
class Imported:
    run: int | None  # The earlier one, for the very same file; None if another had it all.
    results: int = 0
    known: int = 0  # Results that it had, and that were left out.
    outside_history: int = 0  # Those of a dirty tree or a side branch.
    series: Sequence[int] = ()
    corrected: int = 0  # Stored results that were replaced, or moved into or out of history.
    separated: int = 0  # Series that got results of another Python or program.
    remarks: Sequence[str] = ()


def run_with_hash(transaction: Transaction, file_hash: str) -> RunRecord | None:
    run = transaction.scalar(select(Run.id).filter_by(file_hash=file_hash))
    return runs.get(transaction, run) if run else None


def options_of_file(transaction: Transaction, name: str, *, but: str) -> dict[int, ImportOptions]:
    """Return, by run, how files of that name were imported, except the one with that hash."""
    query = select(Run.id, Run.request).where(Run.kind == Kind.IMPORT, Run.file_hash != but)
    requests = {run: runs.read_request(stored)[0] for run, stored in transaction.execute(query)}
    return {
        run: request.import_options
        for run, request in sorted(requests.items())
        if request.file == name and request.import_options
    }


def store(
    transaction: Transaction, entries: Iterable[Entry], file_hash: str, request: Request
) -> Imported:
    """Store entries, each with a project and a node. A run that has this hash is corrected."""
    stream, writer = iter(entries), _Writer(transaction, file_hash, request)
    while chunk := list(islice(stream, _CHUNK)):
        by_project = defaultdict(list)
        for entry in chunk:
            writer.date(entry)
            by_project[str(entry.origin.project)].append(entry)
        for project, own in by_project.items():
            writer.write(transaction.get_one(Project, runs.project_id(transaction, project)), own)
    return writer.finish()


class _Writer:
    def __init__(self, transaction: Transaction, file_hash: str, request: Request) -> None:
        self._transaction, self._hash, self._request = transaction, file_hash, request
        self._options = request.import_options or ImportOptions()
        self._earlier = earlier = run_with_hash(transaction, file_hash)
        self._now, self._run = (
            (earlier.created_at, earlier.id) if earlier else (now(transaction), 0)
        )
        self._last_old_id = transaction.scalar(select(func.max(Result.id))) or 0
        self._cases: dict[tuple[int, str], StoredCase] = {}
        self._series: dict[tuple[int, _Where], int] = {}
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
        project.main_branch = self._options.main_branch or project.main_branch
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
            request=runs.stored_form(self._request),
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
        new: dict[_Where, set[int]] = defaultdict(set)
        for it in entries:
            case, where = self._cases[project.id, it.case].id, _where(it)
            if (case, where) not in self._series:
                new[where].add(case)
        devices = Counter((case, where[0]) for where, cases in new.items() for case in cases)
        for (name, cpu, device), cases in new.items():
            node = id_of(self._transaction, Node, {"name": name})
            cpu_id = nodes.cpu_id(self._transaction, cpu) if cpu else None
            if cpu_id:  # A node that has been probed knows better.
                self._transaction.execute(
                    update(Node).filter_by(id=node, seen_at=None).values(cpu_id=cpu_id)
                )
            device_id = nodes.known_device_id(self._transaction, device) if device else None
            if device_id:  # The history of a case that only ever had this device goes on.
                alone = [case for case in cases if devices[case, name] == 1]
                adopt_device(self._transaction, alone, node, cpu_id, device_id)
            found = series_ids(self._transaction, list(cases), node, cpu_id, device_id)
            self._series |= {(case, (name, cpu, device)): one for case, one in found.items()}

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
        if entry.value is not None and (factor is None or entry.better != case.better):
            raise BadInput(
                f'case "{entry.case}" is in {case.unit} with {case.better} being better, and '
                f"here in {entry.unit} with {entry.better} being better"
            )
        main = (project.main_branch,) if project.main_branch else USUAL_MAIN_BRANCHES
        row = {
            "series_id": self._series[case.id, _where(entry)],
            "run_id": self._run,
            "revision_id": revisions.get(origin.revision or ""),
            "environment_id": self._environment(entry),
            "in_history": not origin.dirty and (origin.branch is None or origin.branch in main),
            "measured_at": origin.time,
            "status": entry.status.value,
            "reason": entry.reason,
            "doubt": entry.doubt,
            "value": entry.value and entry.value * (factor or 1),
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
        transaction, series = self._transaction, list(self._series.values())
        span, repeated, separated = (self._now, self._undated), dict[int, int](), list[int]()

        def drop_repeats(among: Sequence[int]) -> int:
            found = repeats.find(transaction, among, self._run, self._last_old_id, span)
            repeated.update(found)
            changed = self._correct(found)
            deletion.discard(transaction, list(found))
            return changed

        corrected = drop_repeats(self._with_earlier_results(series))
        if self._environments and (separated := variants.separate(transaction, series)):
            corrected += drop_repeats(separated)
        series = sorted({*series, *separated})
        refresh_latest(transaction, series)
        deletion.drop_empty_series(transaction, series)
        if self._earlier:
            own = (
                select(Result.id).filter_by(run_id=self._run).where(Result.id <= self._last_old_id)
            )
            wrong = sorted({*transaction.scalars(own)} - {*repeated.values()})
            if wrong and not self._earlier.request.import_options:
                raise BadInput(
                    f"it reads differently from run {self._run}, whose options are not on record: "
                    f"use `benchfleet runs delete {self._run}`, and import it with all of them"
                )
            series = sorted({*series, *deletion.delete_results(transaction, wrong)})
            corrected += len(wrong)
        added, run = self._written - len(repeated), self._run
        if not (added or self._earlier):
            transaction.execute(delete(Run).filter_by(id=run))
            return Imported(None, 0, len(repeated), 0, series if corrected else (), corrected)
        request = replace(self._request, repeats_others=bool(repeated) and not self._earlier)
        if not self._earlier or self._earlier.request.import_options:
            kept = self._earlier and self._earlier.request.repeats_others
            request = replace(request, repeats_others=True) if kept else request
            transaction.get_one(Run, run).request = runs.stored_form(request)
        outside = select(func.count()).where(Result.run_id == run, ~Result.in_history)
        left_out = transaction.scalars(outside).one()
        return Imported(run, added, len(repeated), left_out, series, corrected, len(separated))

    def _with_earlier_results(self, series: Sequence[int]) -> list[int]:
        """Return the series whose case had results on their node before this import."""
        other = aliased(Series)
        alike = (other.case_id == Series.case_id) & (other.node_id == Series.node_id)
        older = select(Series.id).where(exists().where(alike, other.latest_result_id.is_not(None)))
        queries = (older.where(Series.id.in_(batch)) for batch in batches(series))
        return [number for query in queries for number in self._transaction.scalars(query)]

    def _correct(self, repeated: dict[int, int]) -> int:
        """Give stored results what the options now say of them, and count those that changed.

        --branch counts only for a file that comes again, since a new one can hold leftovers.
        """
        branch, main_branch = self._options.branch, self._options.main_branch
        if not ((self._earlier and (branch or main_branch)) or (main_branch and not branch)):
            return 0
        changed = 0
        for batch in batches(list(repeated.items())):
            columns = select(Result.id, Result.in_history)
            rows = {
                row.id: row
                for side in zip(*batch, strict=True)
                for row in self._transaction.execute(columns.where(Result.id.in_(side)))
            }
            updates = [
                {"id": old.id, "in_history": new.in_history}
                for new, old in ((rows[new], rows[old]) for new, old in batch)
                if old.in_history != new.in_history
            ]
            if updates:
                self._transaction.execute(update(Result), updates)
            changed += len(updates)
        return changed


def _where(entry: Entry) -> _Where:
    return entry.origin.node, entry.origin.cpu, entry.origin.device
