"""Brings a database to this version's schema."""

import logging
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from importlib import resources
from typing import TYPE_CHECKING

from filelock import FileLock
from sqlalchemy import Connection, Engine, inspect, select, text

from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.store.tables import Lease

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0005"  # The newest migration. Knowing it saves loading Alembic for every command.
_MIGRATION_LOCK = 0x62656E6368  # A PostgreSQL advisory lock's number.

_log = logging.getLogger(__name__)


def ensure_schema(engine: Engine, *, upgrade: bool) -> None:
    """Set up an empty database, or migrate an older one. PostgreSQL waits for `upgrade`."""
    with engine.connect() as connection:
        version = version_of(connection)
    if version == HEAD:
        return
    if version and version > HEAD:
        raise BenchfleetError(
            f"the database has schema {version}, and this benchfleet knows up to {HEAD}: "
            "upgrade benchfleet"
        )
    if engine.dialect.name == "sqlite":
        _migrate_sqlite(engine)
    elif version and not upgrade:
        raise BenchfleetError(
            f"the database has schema {version}, and this benchfleet needs {HEAD}: "
            "back it up, and run `benchfleet db upgrade` as its owner"
        )
    else:
        with engine.begin() as connection:
            connection.execute(text("SELECT pg_advisory_xact_lock(:n)"), {"n": _MIGRATION_LOCK})
            _migrate(connection)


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


def _migrate_sqlite(engine: Engine) -> None:
    """Migrate a file. If several commands find it empty or old, one does so while the rest wait."""
    with FileLock(f"{engine.url.database}.lock"), engine.connect() as connection:
        driver = connection.connection.driver_connection
        assert driver
        version = version_of(connection)
        connection.rollback()
        if version and version < HEAD:
            backup = f"{engine.url.database}.schema-{version}"
            with closing(sqlite3.connect(backup)) as copy:
                driver.backup(copy)
            _log.warning("upgrading the database to schema %s; the old one is %s", HEAD, backup)
        driver.execute("PRAGMA foreign_keys = OFF")  # SQLite alters a table by making it anew.
        try:
            with connection.execution_options(writing=True).begin():
                _migrate(connection)
        finally:
            driver.execute("PRAGMA foreign_keys = ON")


def _migrate(connection: Connection) -> None:
    from alembic.command import upgrade

    if version_of(connection) not in (None, HEAD):
        alive = select(Lease.holder).where(Lease.expires_at > datetime.now(UTC))
        if holder := connection.scalar(alive):
            raise BenchfleetError(f"the database cannot be upgraded while {holder} uses it")
    upgrade(alembic_config(connection), HEAD)
