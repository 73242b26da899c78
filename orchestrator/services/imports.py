"""Importing result files, and putting stored histories right."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import asv, read
from benchfleet.agent.formats.entry import Origin
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.spelling import Dates, Spelling
from benchfleet.agent.names import check_name
from benchfleet.orchestrator.jobs.file_import import READING, FileImport
from benchfleet.orchestrator.model.alerts import DeletedRuns
from benchfleet.orchestrator.model.directions import DirectionRules
from benchfleet.orchestrator.model.options import ImportOptions, ImportOrigin
from benchfleet.orchestrator.model.results import Imported
from benchfleet.orchestrator.services import Service, webhook
from benchfleet.orchestrator.services.reading import ReadFile, read_file
from benchfleet.orchestrator.services.uploads import Importer, Upload, unpack, with_this_machine
from benchfleet.orchestrator.store import alerts, cases, deletion, imports, nodes, positions, runs
from benchfleet.orchestrator.store.database import Database, Transaction, lock_histories
from benchfleet.orchestrator.store.series import with_misdirected

Store = Callable[[Database], Imported]  # Stores a file that has been read.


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
                with explained(path), self._read(path, given, options, importer) as store:
                    done.append(replace(store(self._database), file=str(path)))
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
        with self.prepared_upload(content, upload, origin, options, importer) as store:
            return store(self._database)

    @contextmanager
    def prepared_upload(
        self,
        content: bytes,
        upload: Upload,
        origin: ImportOrigin,
        options: ImportOptions,
        importer: Importer,
    ) -> Iterator[Store]:
        """Read an upload, and yield the only step of `add_upload` that needs the write lock."""
        if options.here and not importer.cpu:
            raise BadInput("only `benchfleet import --here` can describe the machine")
        given, touched = _given(origin, options, importer), list[int]()
        with tempfile.TemporaryDirectory() as folder:
            path = unpack(content, upload, Path(folder))
            try:
                with explained(path), self._read(path, given, options, importer) as store:

                    def store_upload(database: Database) -> Imported:
                        imported = store(database)
                        touched.extend(imported.series)
                        return replace(imported, file=upload.path)

                    yield store_upload
            except BadInput as error:
                raise type(error)(str(error).replace(str(path), upload.path)) from None
        self._lab.detection.in_series(touched)

    @contextmanager
    def _read(
        self, path: Path, given: Origin, options: ImportOptions, importer: Importer
    ) -> Iterator[Store]:
        """Read a file. What is `given` overrides the file, and is part of its identity.

        The same file goes in once. If it comes again with other options, its run is corrected.
        """
        if given.node and path.is_dir() and len(machines := asv.machine_folders(path)) > 1:
            raise BadInput(
                f"--node would merge its machines: name one's folder, such as {machines[0]}"
            )
        identity = (read.digest(path), given.project, given.node, given.revision, given.time)
        file_hash = hashlib.sha256(repr(identity).encode()).hexdigest()
        asked = FileImport(file=path.absolute().name, import_options=options)
        with self._database.reading() as transaction:
            plan = _plan(transaction, file_hash, asked)
        if not plan.options:
            yield lambda _: Imported(plan.earlier_run)
            return
        if plan.options.here and not importer.cpu:  # An earlier import of it had that option.
            if self._database.caller:
                raise BadInput("it was imported with --here before: give that again")
            importer = with_this_machine(importer.clone)
        with read_file(path, given, plan.options, importer) as file:

            def store(database: Database) -> Imported:
                with database.writing() as transaction:
                    lock_histories(transaction)
                    latest = _plan(transaction, file_hash, asked)
                    if latest.options not in (None, plan.options):
                        raise BadInput("it was imported with other options meanwhile: try again")
                    reordered = []
                    if importer.clone and given.project:  # Earlier imports may have had no clone.
                        position_of = importer.clone.position_of
                        reordered = positions.fill_in(transaction, given.project, position_of)
                    done = _store(transaction, file, file_hash, latest)
                    done = replace(done, series=sorted({*done.series, *reordered}))
                    if given.node:
                        nodes.note_chosen_name(transaction, given.node)
                    return done

            yield store

    def rename(self, old: str, new: str, project: str | None) -> None:
        check_name(new, "the new name")
        with self._database.writing() as transaction:
            lock_histories(transaction)
            joined = with_misdirected(transaction, cases.rename(transaction, old, new, project))
        self._lab.detection.in_series(joined)

    def delete_runs(self, numbers: Sequence[int]) -> DeletedRuns:

        def standing() -> set[int]:
            with self._database.reading() as transaction:
                return {alert.id for alert in alerts.list_alerts(transaction) if alert.changes}

        self._lab.maintenance.open(create=False)
        before = standing()
        with self._database.writing() as transaction:
            deleted = {run: deletion.delete_run(transaction, run) for run in dict.fromkeys(numbers)}
        touched = {series for _, of_run in deleted.values() for series in of_run}
        self._lab.detection.in_series(sorted(touched))
        counts = {run: count for run, (count, _) in deleted.items()}
        return DeletedRuns(counts, sorted(before - standing()))


def _given(origin: ImportOrigin, options: ImportOptions, importer: Importer) -> Origin:
    names = vars(origin) | {"branch": options.branch, "main-branch": options.main_branch}
    for option, name in names.items():
        check_name(name or "-", f"--{option}")
    DirectionRules(options.better)  # It refuses a bad one, before any file is read.
    time = Dates.read_one(origin.time, Spelling(dates=options.dates)) if origin.time else None
    project = origin.project or (importer.clone.project if importer.clone else None)
    return Origin(project, origin.node, time, origin.revision)


class _Plan(NamedTuple):
    request: FileImport  # The earlier run's, if there is one.
    earlier_run: int | None
    options: ImportOptions | None  # With which to read the file; None if that would add nothing.


def _plan(transaction: Transaction, file_hash: str, asked: FileImport) -> _Plan:
    options = asked.import_options or ImportOptions()
    if not (earlier := imports.run_with_hash(transaction, file_hash)):
        return _Plan(asked, None, options)
    request = FileImport.read(earlier.request)
    before = request.import_options or ImportOptions()
    # The first two may have been changed since, and runs that had a part of the file may be gone.
    may_differ = options.main_branch or options.better or request.repeats_others
    was_misread = request.import_options is not None and request.reading < READING
    if before.corrected_by(options) == before and not (may_differ or was_misread):
        return _Plan(request, earlier.id, None)
    corrected = replace(
        before.corrected_by(options), main_branch=options.main_branch, better=options.better
    )
    return _Plan(request, earlier.id, corrected)


def _store(transaction: Transaction, file: ReadFile, file_hash: str, plan: _Plan) -> Imported:
    request, earlier_run, options = plan
    if not options:
        return Imported(earlier_run)
    recorded = request.import_options is not None
    importing = imports.Import(transaction, file_hash, options)
    done = importing.store(file.entries(), may_replace=recorded)
    if done.run and recorded:
        repeats = request.repeats_others or (bool(done.known) and not earlier_run)
        request = replace(request, import_options=options, repeats_others=repeats, reading=READING)
        stored = replace(request.submission(), project=runs.get(transaction, done.run).project)
        runs.set_request(transaction, done.run, stored)
    remarks = filter(None, [*file.remarks, _other_reading(transaction, request.file, options)])
    return replace(done, remarks=list(remarks), failed=file.failed, skipped=file.skipped)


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
