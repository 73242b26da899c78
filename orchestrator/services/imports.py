"""Importing result files, and putting stored histories right."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import asv, read
from benchfleet.agent.formats.entry import DETACHED, Entry, Origin, Remark
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.spelling import Dates, Spelling
from benchfleet.agent.names import check_name
from benchfleet.orchestrator.jobs.file_import import FileImport
from benchfleet.orchestrator.model.options import ImportOptions, ImportOrigin
from benchfleet.orchestrator.model.results import Imported
from benchfleet.orchestrator.services import Service, webhook
from benchfleet.orchestrator.services.uploads import Importer, Upload, unpack, with_this_machine
from benchfleet.orchestrator.store import alerts, cases, deletion, imports, runs
from benchfleet.orchestrator.store.database import Transaction, caller_of, lock_histories

DEFAULT_PROJECT = "imported"
_SKIPS_SHOWN = 5  # Of a file's skipped lines; the rest are counted.
_DETACHED = Remark("it is from a detached checkout: if that is on main, give --branch main")


class Imports(Service):
    def add(
        self,
        files: Sequence[Path],
        origin: ImportOrigin,
        options: ImportOptions,
        importer: Importer,
    ) -> tuple[list[Imported], list[str]]:
        """Store each file whole or not at all, and return what went in and what was refused."""
        webhook.configured()
        given, done, refusals = _given(origin, options, importer), [], []
        for path in files:
            try:
                with self._database.writing() as transaction, explained(path):
                    imported = _import(transaction, path, given, options, importer)
                    done.append(replace(imported, file=str(path)))
            except BadInput as error:
                refusals.append(str(error))
        if touched := sorted({series for imported in done for series in imported.series}):
            self._lab.detection.in_series(touched)
        return done, refusals

    def add_upload(
        self,
        content: bytes,
        upload: Upload,
        origin: ImportOrigin,
        options: ImportOptions,
        importer: Importer,
    ) -> Imported:
        """Store one file, or one folder, that came over the network."""
        given = _given(origin, options, importer)
        with tempfile.TemporaryDirectory() as folder:
            path = unpack(content, upload, Path(folder))
            try:
                with self._database.writing() as transaction, explained(path):
                    imported = _import(transaction, path, given, options, importer)
            except BadInput as error:
                raise type(error)(str(error).replace(str(path), upload.path)) from None
        self._lab.detection.in_series(imported.series)
        return replace(imported, file=upload.path)

    def rename(self, old: str, new: str, project: str | None) -> None:
        check_name(new, "the new name")
        with self._database.writing() as transaction:
            lock_histories(transaction)
            joined = cases.rename(transaction, old, new, project)
        self._lab.detection.in_series(joined)

    def delete_runs(self, numbers: Sequence[int]) -> tuple[dict[int, int], list[int]]:
        """Delete ended runs, and return each one's number of results, and the alerts withdrawn."""

        def standing() -> set[int]:
            with self._database.reading() as transaction:
                return {alert.id for alert in alerts.list_alerts(transaction) if alert.changes}

        self._lab.maintenance.open(create=False)
        before = standing()
        with self._database.writing() as transaction:
            deleted = {run: deletion.delete_run(transaction, run) for run in dict.fromkeys(numbers)}
        touched = {series for _, own in deleted.values() for series in own}
        self._lab.detection.in_series(sorted(touched))
        return {run: count for run, (count, _) in deleted.items()}, sorted(before - standing())


def _given(origin: ImportOrigin, options: ImportOptions, importer: Importer) -> Origin:
    names = vars(origin) | {"branch": options.branch, "main-branch": options.main_branch}
    for option, name in names.items():
        check_name(name or "-", f"--{option}")
    time = Dates.read_one(origin.time, Spelling(dates=options.dates)) if origin.time else None
    project = origin.project or (importer.clone.project if importer.clone else None)
    return Origin(project, origin.node, time, origin.revision)


@dataclass
class _Remarks:
    shown: list[str] = field(default_factory=list)
    hidden: int = 0

    def add(self, remark: Remark) -> None:
        if len(self.shown) >= _SKIPS_SHOWN and remark.text.startswith("line "):
            self.hidden += 1
        elif remark.text not in self.shown:
            self.shown.append(remark.text)


def _import(
    transaction: Transaction, path: Path, given: Origin, options: ImportOptions, importer: Importer
) -> Imported:
    """Store a file. What is `given` overrides the file, and is part of its identity.

    The same file goes in once. If it comes again with other options, its run is corrected.
    """
    if given.node and path.is_dir() and len(machines := asv.machine_folders(path)) > 1:
        raise BadInput(f"--node would merge its machines: name one's folder, such as {machines[0]}")
    identity = (read.digest(path), given.project, given.node, given.revision, given.time)
    file_hash = hashlib.sha256(repr(identity).encode()).hexdigest()
    lock_histories(transaction)
    request = FileImport(file=path.absolute().name, import_options=options)
    if earlier := imports.run_with_hash(transaction, file_hash):
        request = FileImport.read(earlier.request)
        before = request.import_options or ImportOptions()
        # The main branch may have changed since, and runs that had a part of it may be gone.
        may_differ = options.main_branch or request.repeats_others
        if before.corrected_by(options) == before and not may_differ:
            return Imported(earlier.id)
        options = replace(before.corrected_by(options), main_branch=options.main_branch)
    if options.here and not importer.cpu:  # An earlier import of it had that option.
        if caller_of(transaction):
            raise BadInput("it was imported with --here before: give that again")
        importer = with_this_machine(importer.clone)
    remarks = _Remarks()
    spelling = Spelling(options.decimal, options.dates, with_times=not given.time)
    entries = _completed(
        read.entries(path, spelling, remarks.add), given, options, importer, remarks
    )
    recorded = request.import_options is not None
    done = imports.Import(transaction, file_hash, options).store(entries, may_replace=recorded)
    if done.run and recorded:
        repeats = request.repeats_others or (bool(done.known) and not earlier)
        request = replace(request, import_options=options, repeats_others=repeats)
        stored = replace(request.submission(), project=runs.get(transaction, done.run).project)
        runs.set_request(transaction, done.run, stored)
    hidden = remarks.hidden and f"{remarks.hidden:,} more lines were skipped"
    notes = [*remarks.shown, hidden, _other_reading(transaction, request.file, options)]
    return replace(done, remarks=[note for note in notes if note])


def _other_reading(transaction: Transaction, name: str, options: ImportOptions) -> str | None:
    """Warn if an earlier state of this file was read another way, since its results stay."""
    if not (options.decimal or options.dates):
        return None
    spelling = ImportOptions(decimal=options.decimal, dates=options.dates)
    for run, stored in imports.requests(transaction).items():
        with suppress(BadInput):
            request = FileImport.read(stored)
            old = request.import_options if request.file == name else None
            if old and (old.decimal or old.dates) and old.corrected_by(spelling) != old:
                return (
                    f"run {run} has a file of this name, read with other --decimal or --dates: if "
                    f"that was wrong, use `benchfleet runs delete {run}` and import again"
                )
    return None


def _completed(
    entries: Iterable[Entry],
    given: Origin,
    options: ImportOptions,
    importer: Importer,
    remarks: _Remarks,
) -> Iterator[Entry]:
    given = replace(given, branch=options.branch)
    usual = {"project": DEFAULT_PROJECT, "node": importer.host}
    overrides = {own.name: value for own in fields(given) if (value := getattr(given, own.name))}
    for entry in entries:
        origin = entry.origin
        changes: dict[str, Any] = {name: getattr(origin, name) or usual[name] for name in usual}
        if origin.committed and not str(origin.revision).startswith(given.revision or ""):
            changes |= {"committed": None, "dirty": False}  # Those were another revision's.
        if options.here:
            facts = {**(origin.environment or {}), **importer.environment}
            changes |= {"cpu": importer.cpu, "environment": facts}
        entry.origin = replace(origin, **changes | overrides)
        if not entry.origin.node:
            raise BadInput("it does not say which machine it is from: give the node")
        if importer.clone:
            importer.clone.place(entry, remarks.add)
            entry.origin = (
                replace(entry.origin, branch=given.branch) if given.branch else entry.origin
            )
        if entry.origin.branch == DETACHED:
            remarks.add(_DETACHED)
        yield entry
