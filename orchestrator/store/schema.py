"""Brings a database to this version's schema."""

from importlib import resources
from typing import TYPE_CHECKING

from filelock import FileLock
from sqlalchemy import Connection, Engine, inspect, text

from benchfleet.agent.errors import BenchfleetError

if TYPE_CHECKING:
    from alembic.config import Config

HEAD = "0001"  # The newest migration. Knowing it saves loading Alembic for every command.
_MIGRATION_LOCK = 0x62656E6368  # A PostgreSQL advisory lock's number.


def ensure_schema(engine: Engine) -> None:
    with engine.connect() as connection:
        version = _version(connection)
    if version is None:
        _create(engine)
    elif version != HEAD:
        raise BenchfleetError(
            f"the database has schema {version}, and this benchfleet knows up to {HEAD}: "
            "upgrade benchfleet"
        )


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = str(resources.files("benchfleet.migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalars(text("SELECT version_num FROM alembic_version")).first()


def _create(engine: Engine) -> None:
    """Several commands may find the same database empty; one sets it up, and the rest wait."""
    from alembic.command import upgrade

    if engine.dialect.name == "sqlite":
        with FileLock(f"{engine.url.database}.lock"), engine.connect() as connection:
            # With a write-ahead log, readers and the writer do not block each other.
            connection.connection.cursor().execute("PRAGMA journal_mode = WAL")
            with connection.execution_options(writing=True).begin():
                upgrade(alembic_config(connection), "head")
    else:
        with engine.begin() as connection:
            connection.execute(text("SELECT pg_advisory_xact_lock(:n)"), {"n": _MIGRATION_LOCK})
            upgrade(alembic_config(connection), "head")
