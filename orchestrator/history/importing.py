"""Imports a result file, whole or not at all."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from benchfleet.agent.formats import read
from benchfleet.agent.formats.entry import DETACHED, Entry, KnownCpu, Origin, Remark
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.measure.bench import describe, without_worker_facts
from benchfleet.agent.names import check_name
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.records import ImportOptions, Request
from benchfleet.orchestrator.store import imports
from benchfleet.orchestrator.store.database import Database, Transaction, lock_histories
from benchfleet.orchestrator.store.imports import Imported

DEFAULT_PROJECT = "imported"

_REMARKS_SHOWN = 5


@dataclass
class _Remarks:
    """The first few remarks on a file, and the number of all."""

    shown: list[str]
    count: int = 0
    detached: bool = False

    def add(self, remark: Remark) -> None:
        self.count += 1
        if self.count <= _REMARKS_SHOWN or not remark.text.startswith("line "):
            self.shown.append(remark.text)

    def lines(self) -> list[str]:
        more = self.count - len(self.shown)
        found = [*self.shown, f"{more:,} more lines were skipped"] if more else list(self.shown)
        if self.detached:
            found.append("it is from a detached checkout: if that is on main, give --branch main")
        return found


def check_options(given: Origin, options: ImportOptions) -> None:
    named = {
        "--project": given.project,
        "--node": given.node,
        "--revision": given.revision,
        "--branch": options.branch,
        "--main-branch": options.main_branch,
    }
    for option, name in named.items():
        if name:
            check_name(name, option)


def import_file(
    database: Database, path: Path, given: Origin, options: ImportOptions | None = None
) -> Imported:
    """Store a file's results. What is `given` overrides the file, and is part of its identity.

    The same file goes in once. If it comes again with other `options`, its run is corrected.
    """
    identity = (read.digest(path), given.project, given.node, given.revision, given.time)
    file_hash = hashlib.sha256(repr(identity).encode()).hexdigest()
    options, name = options or ImportOptions(), path.absolute().name
    with database.writing() as transaction, read.explained(path):
        lock_histories(transaction)
        if earlier := imports.run_with_hash(transaction, file_hash):
            before = earlier.request.import_options or ImportOptions()
            # A project's main branch may have been changed since, so that option always counts.
            # And the runs that had a part of the file may have been deleted since.
            again = options.main_branch or earlier.request.repeats_others
            if (corrected := before.corrected_by(options)) == before and not again:
                return Imported(earlier.id)
            options = replace(corrected, main_branch=options.main_branch)
        remarks = _Remarks([])
        spelling = Spelling(options.decimal, options.dates, with_times=given.time is None)
        entries = _completed(read.entries(path, spelling, remarks.add), given, options, remarks)
        request = Request(file=name, import_options=options)
        doubts = _other_readings(transaction, name, file_hash, options)
        done = imports.store(transaction, entries, file_hash, request)
    return replace(done, remarks=[*remarks.lines(), *doubts])


def _other_readings(
    transaction: Transaction, name: str, file_hash: str, options: ImportOptions
) -> list[str]:
    """Warn if an earlier state of this file was read another way, since its results stay."""
    if not (options.decimal or options.dates):
        return []
    return [
        f"run {run} has a file of this name, read with other --decimal or --dates: if that was "
        f"wrong, use `benchfleet runs delete {run}` and import again"
        for run, other in imports.options_of_file(transaction, name, but=file_hash).items()
        if other.corrected_by(ImportOptions(decimal=options.decimal, dates=options.dates)) != other
        and (other.decimal or other.dates)
    ][-1:]


@cache
def _this_machine() -> Origin:
    machine = describe(NodeSettings())
    cpu = KnownCpu(machine.cpu.key, machine.cpu.arch, machine.cpu.name, machine.cpu.features)
    return Origin(cpu=cpu, environment=without_worker_facts(machine.environment))


def _completed(
    entries: Iterable[Entry], given: Origin, options: ImportOptions, remarks: _Remarks
) -> Iterator[Entry]:
    given, host = replace(given, branch=options.branch or given.branch), host_name()
    overrides = {field.name: getattr(given, field.name) for field in fields(given)}
    overrides = {name: value for name, value in overrides.items() if value}
    for entry in entries:
        origin = entry.origin
        other_revision = given.revision and not str(origin.revision).startswith(given.revision)
        if origin.committed and other_revision:  # Its commit time and dirtiness were that one's.
            origin = replace(origin, committed=None, dirty=False)
        changes: dict[str, Any] = {
            "project": origin.project or DEFAULT_PROJECT,
            "node": origin.node or host,
        }
        if options.here:
            here = _this_machine()
            facts = {**(origin.environment or {}), **(here.environment or {})}
            changes |= {"cpu": here.cpu, "environment": facts}
        entry.origin = replace(origin, **changes | overrides)
        remarks.detached |= entry.origin.branch == DETACHED
        yield entry
