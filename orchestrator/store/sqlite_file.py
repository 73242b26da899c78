"""What a SQLite database needs and a server does not: its file's rights, journal and lock."""

import fcntl
import glob
import json
import logging
import random
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from benchfleet.agent import file_systems, privacy
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.folders import data_folder

_log = logging.getLogger(__name__)
_PATIENCE = 120  # Seconds that a statement waits for a lock, other than for its turn to write.
_TRY_SECONDS = 1  # One wait for the turn to write. Ctrl-C is noticed only between two of them.
_QUIET_TRIES = 10  # After these, the user is told what the command is waiting for.
_TRIES_TO_LEAVE_WAL = 20
_KEPT_PAGES = 1 << 18  # 1 GiB of changed pages.
_LEAST_ROOM = 1 << 20  # Bytes. A disk with less counts as full.


def default_file() -> Path:
    """Return the database in the data folder, after making it and its backups private."""
    file = data_folder() / "benchfleet.db"
    for path in file.parent.glob(f"{glob.escape(file.name)}*"):
        privacy.close_to_others(path)
    return file


def file_of(url: sa.URL) -> Path:
    """Return a database's file. Its companions lie beside the real one, and not beside a link."""
    return Path(str(url.database)).resolve()


def create(file: Path) -> None:
    """Create a private file, if there is none. SQLite gives its journals the same rights."""
    with suppress(FileExistsError):
        privacy.create_file(file)


def create_companion(path: Path, file: Path) -> None:
    """Create an empty file for the same people as the database's `file`, if there is none."""
    with suppress(FileExistsError):
        privacy.create_file(path)
        with suppress(OSError):  # We are not in that group, or the disk knows no rights.
            shutil.chown(path, group=file.stat().st_gid)
            shutil.copymode(file, path)


@contextmanager
def lock(file: Path, task: str) -> Iterator[None]:
    """Hold the lock of one task on a database, against other threads and processes."""
    create_companion(path := file.with_name(f"{file.name}.{task}-lock"), file)
    with path.open("r+b") as opened:  # NFS locks only files that are open for writing.
        fcntl.flock(opened, fcntl.LOCK_EX)
        yield


def engine_for(url: sa.URL, **pool: Any) -> sa.Engine:
    settings = {"timeout": _PATIENCE, "isolation_level": None}
    engine = sa.create_engine(url, connect_args=settings, json_deserializer=_json_or_text, **pool)
    file = file_of(url)

    @sa.event.listens_for(engine, "do_connect")
    def prepare(*_: object) -> None:
        if not file_systems.is_local(file):
            # The file server may open it too, and would take it for a local file.
            with suppress(OSError):
                create_companion(_no_wal_marker(file), file)
        if not _may_use_wal(file):
            _leave_wal(file)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        if _may_use_wal(file):
            # With a write-ahead log, readers and the writer do not block each other.
            with suppress(sqlite3.OperationalError):  # It is read-only, or another is setting it.
                connection.execute("PRAGMA journal_mode = WAL")
        else:  # A writer shuts readers out once it writes to the file, so it does that last.
            connection.execute(f"PRAGMA cache_spill = {_KEPT_PAGES}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        options = connection.get_execution_options()
        if options.get("writing"):
            _begin_writing(connection, file)
        elif not options.get("outside_transaction"):
            connection.exec_driver_sql("BEGIN")

    return engine


def _no_wal_marker(file: Path) -> Path:
    return file.with_name(f"{file.name}.no-wal")


def _may_use_wal(file: Path) -> bool:
    """A write-ahead log needs shared memory, so two hosts that use one corrupt the database."""
    return file_systems.is_local(file) and not _no_wal_marker(file).exists()


def _leave_wal(file: Path) -> None:
    """Fold a write-ahead log into the file for good. That needs the only connection to it."""
    for _ in range(_TRIES_TO_LEAVE_WAL):
        try:
            with closing(sqlite3.connect(file, timeout=_PATIENCE)) as connection:
                connection.execute("PRAGMA journal_mode = DELETE")
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                return  # We may only read it. Any other trouble shows at the first query.
        time.sleep(random.uniform(0, 0.3))  # Two commands that start together must not keep step.
    raise BenchfleetError(
        f"{file} is on a network file system, where SQLite's WAL mode is not safe, and another "
        "program has it open in that mode: stop that program, and try again"
    )


def _begin_writing(connection: sa.Connection, file: Path) -> None:
    """Take the write lock, however long another holds it. A process that dies lets go of it.

    It is taken first, because a transaction that has read cannot wait for it, and fails.
    """
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {_TRY_SECONDS * 1000}")
    try:
        for tries in count(1):
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                return
            except sa.exc.OperationalError as error:
                if not is_busy(error.orig):
                    raise
            if tries == _QUIET_TRIES:
                _log.warning("waiting for another command to finish writing to %s", file)
    finally:
        if not connection.invalidated:  # As it is after Ctrl-C.
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_PATIENCE * 1000}")


def is_busy(error: BaseException | None) -> bool:
    """Return whether an error only says that another connection holds a lock."""
    return _code(error) == sqlite3.SQLITE_BUSY


def lacks_room(error: BaseException | None, file: Path) -> bool:
    """Return whether an error, or one behind it, is due to a full disk.

    SQLite says so of a failed write. Where it cannot set up its log, it reports an I/O error.
    """
    while error:
        code = _code(error)
        if code == sqlite3.SQLITE_FULL:
            return True
        if code == sqlite3.SQLITE_IOERR:
            with suppress(OSError):
                return shutil.disk_usage(file.parent).free < _LEAST_ROOM
        error = error.__cause__
    return False


def _code(error: BaseException | None) -> int:
    """Return SQLite's primary result code, which is the low byte of the extended one."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _json_or_text(text: str) -> object:
    """Read a JSON column. SQLite lets any text in, and one such row must not stop a whole query."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
