"""Backups, exports and restores. Each copy is a SQLite database, and upgrades as any other does."""

import errno
import sqlite3
import tempfile
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import undefer

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.model.investigations import INVESTIGATOR
from benchfleet.orchestrator.store import sqlite_file
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Database, Transaction
from benchfleet.orchestrator.store.merge import Merged, merge


def export(database: Database, file: Path, *, whole: bool) -> Merged:
    """Write the database to a file, which appears only once it is complete."""
    if file.exists():
        raise BadInput(f"{file} exists already")
    try:
        with tempfile.TemporaryDirectory(prefix="benchfleet-partial-", dir=file.parent) as folder:
            with Database(draft := Path(folder, "copy.db")) as target:
                merged = _copy(database, target)
                if not whole:
                    with target.writing() as transaction:
                        _drop_what_is_private(transaction)
                    target.compact()  # Until then, what was deleted can still be read.
            with closing(sqlite3.connect(draft)) as connection:
                connection.execute("PRAGMA journal_mode = DELETE")  # Readable in any folder.
            draft.rename(file)
    except OSError as error:
        kind = BenchfleetError if error.errno in (errno.ENOSPC, errno.EDQUOT) else BadInput
        raise kind(f"cannot write {file}: {error.strerror}") from None
    except sqlite3.Error as error:
        raise BenchfleetError(f"cannot write {file}: {error}") from None
    return merged


def _drop_what_is_private(transaction: Transaction) -> None:
    """Drop the sources, and what tells who uses the lab."""
    for private in (db.Snapshot, db.Token, db.Action, db.Enrolment):
        transaction.execute(delete(private))
    transaction.execute(delete(db.Submitter).where(db.Submitter.actor != INVESTIGATOR))
    # A failed build quotes its sources: in the log, and after the first line of a reason.
    transaction.execute(update(db.Job).values(log=""))
    for table in (db.Run, db.Job, db.Result):
        line_end = func.instr(table.reason, "\n")
        first_line = func.substr(table.reason, 1, line_end - 1)
        transaction.execute(update(table).where(line_end > 0).values(reason=first_line))
    for job in transaction.scalars(select(db.Job).options(undefer(db.Job.plan))):
        job.plan = _without_output(job.plan)
    for trial in transaction.scalars(select(db.Trial)):
        trial.pairs = _without_output(trial.pairs)
    for profile in transaction.scalars(select(db.Explanation)):
        profile.findings = _without_output(profile.findings)


def _without_output(value: Any, key: str = "") -> Any:
    """Return JSON without what its cases printed, and with only the first line of each reason."""
    if isinstance(value, list):
        return list(map(_without_output, value))
    if isinstance(value, dict):
        return {name: _without_output(inner, name) for name, inner in value.items()}
    if isinstance(value, str) and key in ("output", "reason", "problem"):
        return "" if key == "output" else value.partition("\n")[0]
    return value


def restore(database: Database, file: Path, same_nodes: Collection[str] = ()) -> Merged:
    """Add all of a backup or an export, or nothing. An older one is upgraded in a copy."""
    if not file.is_file():
        raise BadInput(f"there is no file {file}")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, file.name)
        try:
            with (
                closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as given,
                closing(sqlite3.connect(copy)) as connection,
            ):
                given.execute("SELECT version_num, projects.name FROM alembic_version, projects")
                given.backup(connection)
                connection.executescript("DELETE FROM leases")  # Nobody uses the copy.
            source = Database(copy, keep_old=False)
        except (sqlite3.Error, BenchfleetError) as error:
            if sqlite_file.lacks_room(error, copy):
                raise BenchfleetError(
                    f"there is no room in {copy.parents[1]} for a copy of {file}: make room, "
                    "or set TMPDIR to another folder"
                ) from None
            raise BadInput(f"cannot read {file} as an export: {error}") from None
        with source:
            return replace(_copy(source, database, same_nodes), was_upgraded=source.was_upgraded)


def _copy(source: Database, target: Database, same_nodes: Collection[str] = ()) -> Merged:
    with source.reading(snapshot=True) as old, target.writing() as new:
        return merge(old, new, same_nodes)
