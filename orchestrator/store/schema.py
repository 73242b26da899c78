"""Brings a database to this version's schema."""

import logging
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Engine, inspect, select, text

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.store import heartbeats, sqlite_file
from benchfleet.orchestrator.store.tables import Lease

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0011"  # The newest migration. Knowing it saves loading Alembic for every command.
_MIGRATION_LOCK = 0x62656E6368  # A PostgreSQL advisory lock's number.

_log = logging.getLogger(__name__)


def ensure_schema(engine: Engine, *, upgrade: bool, keep_old: bool = True) -> bool:
    """Set up an empty database, or migrate an older one. PostgreSQL waits for `upgrade`.

    Return whether it was an older one.
    """
    with engine.connect() as connection:
        version = version_of(connection)
    if version == HEAD:
        return False
    if version and version > HEAD:
        raise BenchfleetError(
            f"the database has schema {version}, and this benchfleet knows up to {HEAD}: "
            "upgrade benchfleet"
        )
    if engine.dialect.name == "sqlite":
        _migrate_sqlite(engine, keep_old=keep_old)
    elif version and not upgrade:
        raise BenchfleetError(
            f"the database has schema {version}, and this benchfleet needs {HEAD}: "
            "back it up, and run `benchfleet db upgrade` as its owner"
        )
    else:
        with engine.begin() as connection:
            connection.execute(text("SELECT pg_advisory_xact_lock(:n)"), {"n": _MIGRATION_LOCK})
            _migrate(connection)
    return version is not None


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = str(resources.files("benchfleet.migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def version_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalars(text("SELECT version_num FROM alembic_version")).first()


def _migrate_sqlite(engine: Engine, *, keep_old: bool) -> None:
    """Migrate a file. If several commands find it empty or old, one does so while the rest wait."""
    file = sqlite_file.file_of(engine.url)
    with sqlite_file.lock(file, "upgrade"), engine.connect() as connection:
        driver = connection.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)
        if (version := version_of(connection)) == HEAD:
            return
        _require_unused(connection)
        connection.rollback()
        backs_up = keep_old and version is not None
        backup = file.with_name(f"{file.name}.schema-{version}")
        draft = backup.with_name(f"{backup.name}.partial")
        try:
            if backs_up:
                _back_up(driver, file, draft)
            driver.execute("PRAGMA foreign_keys = OFF")  # SQLite alters a table by making it anew.
            with connection.execution_options(writing=True).begin():
                _migrate(connection)
                if backs_up:
                    draft.replace(backup)
        finally:
            draft.unlink(missing_ok=True)
            connection.invalidate()  # The next connection checks foreign keys again.
    if backs_up:
        _log.warning("upgraded the database to schema %s; the old one is %s", HEAD, backup)


def _back_up(driver: sqlite3.Connection, file: Path, copy: Path) -> None:
    try:
        copy.unlink(missing_ok=True)  # A killed upgrade may have left it.
        sqlite_file.create_companion(copy, file)
        with closing(sqlite3.connect(copy)) as connection:
            connection.execute("PRAGMA journal_mode = OFF")  # Half a copy is of no use anyway.
            driver.backup(connection)
    except (sqlite3.Error, OSError) as error:
        cause = getattr(error, "strerror", error)
        raise BenchfleetError(
            f"cannot copy {file} before upgrading it: {cause}. It is unchanged, and the copy "
            f"needs {file.stat().st_size / 2**20:,.1f} MiB in the same folder"
        ) from error


def _require_unused(connection: Connection) -> None:
    if version_of(connection) in (None, HEAD):
        return
    for name, holder, stored in connection.execute(
        select(Lease.name, Lease.holder, Lease.expires_at)
    ).all():
        if heartbeats.expiry(connection.engine.url, name, holder, stored) > datetime.now(UTC):
            raise BenchfleetError(f"the database cannot be upgraded while {holder} uses it")


def _migrate(connection: Connection) -> None:
    from alembic.command import upgrade

    _require_unused(connection)
    upgrade(alembic_config(connection), HEAD)
