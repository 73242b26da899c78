"""Reads and checks a file for an import, before the database is locked for storing it."""

import pickle
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from itertools import islice, starmap
from operator import attrgetter
from pathlib import Path
from typing import IO, Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import read
from benchfleet.agent.formats.entry import DETACHED, Entry, Origin, Remark
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.directions import DirectionRules
from benchfleet.orchestrator.model.options import ImportOptions
from benchfleet.orchestrator.services.uploads import Importer

DEFAULT_PROJECT = "imported"
_REMARKS_AT_EACH_END = 5  # A file's first and last are shown, and the rest are counted.
_CHUNK = 5000  # Results in memory at a time.
_FIELDS = attrgetter(*(field.name for field in fields(Entry)))  # They pickle faster than an Entry.


class Remarks:
    def __init__(self) -> None:
        self._first, self._last = list[str](), deque[str](maxlen=_REMARKS_AT_EACH_END)
        self._seen: set[int] = set()

    def add(self, remark: Remark) -> None:
        if hash(remark.text) not in self._seen:
            self._seen.add(hash(remark.text))
            is_early = len(self._first) < _REMARKS_AT_EACH_END
            (self._first if is_early else self._last).append(remark.text)

    def shown(self) -> list[str]:
        hidden = len(self._seen) - len(self._first) - len(self._last)
        return [*self._first, *([f"{hidden:,} more remarks"] if hidden else []), *self._last]


@dataclass
class ReadFile:
    """A file's results, which wait in a temporary file."""

    spool: IO[bytes]
    chunks: int = 0
    failed: int = 0
    skipped: int = 0
    remarks: tuple[str, ...] = ()

    def add(self, entries: list[Entry]) -> None:
        pickle.dump(list(map(_FIELDS, entries)), self.spool)
        self.chunks += 1
        unmeasured = [entry.status for entry in entries if entry.value is None]
        self.skipped += unmeasured.count(Status.SKIPPED)
        self.failed += sum(status.broken for status in unmeasured)

    def entries(self) -> Iterator[Entry]:
        self.spool.seek(0)
        for _ in range(self.chunks):
            yield from starmap(Entry, pickle.load(self.spool))


@contextmanager
def read_file(
    path: Path, given: Origin, options: ImportOptions, importer: Importer
) -> Iterator[ReadFile]:
    """Read a whole file, with what is `given` in place of what it says. Use it in `explained`."""
    of_reader, of_options, rules = Remarks(), Remarks(), DirectionRules(options.better)
    spelling = Spelling(options.decimal, options.dates, with_times=not given.time)
    entries: Iterable[Entry] = read.entries(path, spelling, of_reader.add)
    entries = _with_one_revision(entries) if given.revision else entries
    entries = _with_one_cpu(entries) if options.here else entries
    entries = _without_rival_nodes(entries) if given.node else entries
    entries = _completed(entries, given, options, importer, of_options)
    stream = map(rules.applied, entries) if options.better else entries
    with tempfile.TemporaryFile() as spool:
        file = ReadFile(spool)
        while chunk := list(islice(stream, _CHUNK)):
            file.add(chunk)
        unused = (f"--better {rule} applies to none of its results" for rule in rules.unused())
        file.remarks = (*of_reader.shown(), *of_options.shown(), *unused)
        yield file


def _with_one_revision(entries: Iterable[Entry]) -> Iterator[Entry]:
    first = None
    for entry in entries:
        revision = entry.origin.revision
        if revision and (first := first or revision) != revision:
            both = " and ".join(map(short_revision, (first, revision)))
            raise BadInput(f"--revision would merge its revisions, such as {both}: leave it out")
        yield entry


def _with_one_cpu(entries: Iterable[Entry]) -> Iterator[Entry]:
    first = None
    for entry in entries:
        cpu = entry.origin.cpu
        first = first or cpu
        if cpu and first and first.key != cpu.key:
            both = f"{first.name} and {cpu.name}"
            raise BadInput(f"--here would merge its cpus, such as {both}: leave it out")
        yield entry


def _without_rival_nodes(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Refuse two nodes that measured one case side by side. Those of a pool take turns."""
    nodes, cases = dict[int, str](), defaultdict[str, set[str]](set)
    for entry in entries:
        if node := (origin := entry.origin).node:
            cases[node].add(entry.case)
            first = nodes.setdefault(hash((origin.cpu, origin.revision or origin.time)), node)
            if first != node and entry.case in cases[first]:
                both = f"{first} and {node}"
                raise BadInput(f"--node would merge its machines, such as {both}: leave it out")
        yield entry


def _completed(
    entries: Iterable[Entry],
    given: Origin,
    options: ImportOptions,
    importer: Importer,
    remarks: Remarks,
) -> Iterator[Entry]:
    of_file, completed = None, Origin()
    for entry in entries:
        if entry.origin != of_file:  # Most results have the origin of the one before.
            of_file, completed = entry.origin, _origin(entry.origin, given, options, importer)
        entry.origin = completed
        if importer.clone:
            importer.clone.place(entry, remarks.add)
            if options.branch:
                entry.origin = replace(entry.origin, branch=options.branch)
        if entry.origin.branch == DETACHED:
            remarks.add(
                Remark("it is from a detached checkout: if that is on main, give --branch main")
            )
        yield entry


def _origin(origin: Origin, given: Origin, options: ImportOptions, importer: Importer) -> Origin:
    changes: dict[str, Any] = {
        "project": given.project or origin.project or DEFAULT_PROJECT,
        "node": given.node or origin.node or importer.host,
        "time": given.time or origin.time,
        "revision": given.revision or origin.revision,
        "branch": options.branch or origin.branch,
    }
    if not changes["node"]:
        raise BadInput("it does not say which machine it is from: give the node")
    if origin.committed and not str(origin.revision).startswith(given.revision or ""):
        changes |= {"committed": None, "dirty": False}  # Those were another revision's.
    if not str(origin.revision).startswith(given.revision or ""):
        changes["subject"] = None
    if options.here:
        of_file = origin.environment or {}
        changes |= {"cpu": importer.cpu, "environment": {**of_file, **importer.environment}}
    return replace(origin, **changes)
