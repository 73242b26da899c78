"""Exports and restores. An export is a SQLite database, so it upgrades as any other does."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import Database, sqlite_url
from benchfleet.orchestrator.store.merge import Merged, merge


def export(database: Database, file: Path) -> Merged:
    """Write the whole database to a file, which appears only once it is whole."""
    if file.exists():
        raise BadInput(f"{file} exists already")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            with Database(sqlite_url(draft := Path(folder, "export.db"))) as target:
                merged = _copy(database, target)
            with closing(sqlite3.connect(draft)) as connection:
                connection.execute("PRAGMA journal_mode = DELETE")  # Readable in any folder.
            draft.rename(file)
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from None
    return merged


def restore(database: Database, file: Path) -> Merged:
    """Add all of an export, or nothing. An older one is upgraded in a copy."""
    if not file.is_file():
        raise BadInput(f"there is no file {file}")
    if database.on_sqlite and _attended(database):
        raise BenchfleetError("a run or a gate is under way, and this would stop it: wait for it")
    with tempfile.TemporaryDirectory() as folder:
        try:
            with (
                closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as given,
                closing(sqlite3.connect(copy := Path(folder, file.name))) as connection,
            ):
                given.execute("SELECT version_num, projects.name FROM alembic_version, projects")
                given.backup(connection)
                connection.executescript("DELETE FROM leases")  # Nobody uses the copy.
            source = Database(sqlite_url(copy))
        except (sqlite3.Error, BenchfleetError) as error:
            raise BadInput(f"cannot read {file} as an export: {error}") from None
        with source:
            return _copy(source, database)


def _attended(database: Database) -> bool:
    with database.reading() as transaction:
        return leases.any_of_a_run(transaction)


def _copy(source: Database, target: Database) -> Merged:
    with source.reading(snapshot=True) as old, target.writing() as new:
        return merge(old, new)
