"""Imports a result file, whole or not at all."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from benchfleet.agent.formats import read
from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.agent.formats.table import Spelling
from benchfleet.agent.machine.probe import host_name
from benchfleet.orchestrator.store import imports
from benchfleet.orchestrator.store.database import Database
from benchfleet.orchestrator.store.imports import Imported

DEFAULT_PROJECT = "imported"


def import_file(database: Database, path: Path, given: Origin, spelling: Spelling) -> Imported:
    """What is `given` overrides the file. The same file, given the same, goes in once."""
    identity = (read.digest(path), given.project, given.node, given.revision, given.time)
    file_hash = hashlib.sha256(repr(identity).encode()).hexdigest()
    with database.writing() as transaction, read.explained(path):
        if earlier := imports.run_with_hash(transaction, file_hash):
            return Imported(earlier, 0, 0, 0, ())
        entries = _completed(read.entries(path, spelling), given)
        return imports.store(transaction, entries, file_hash, path.absolute().name)


def _completed(entries: Iterable[Entry], given: Origin) -> Iterator[Entry]:
    overrides = {it.name: value for it in fields(given) if (value := getattr(given, it.name))}
    here = host_name()
    for entry in entries:
        origin = entry.origin
        if (
            origin.committed
            and given.revision
            and not str(origin.revision).startswith(given.revision)
        ):
            origin = replace(origin, committed=None, dirty=False)  # Those were of another revision.
        defaults: dict[str, Any] = {
            "project": origin.project or DEFAULT_PROJECT,
            "node": origin.node or here,
        }
        entry.origin = replace(origin, **defaults | overrides)
        yield entry
