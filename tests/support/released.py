"""The databases that releases wrote, each with the rows that a test's `prepare` adds to it."""

import shutil
from contextlib import contextmanager

import sqlalchemy as sa
from alembic import command

from benchfleet.orchestrator.store import schema
from support import needs


def engine_for(url):
    return sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))


def copy(version, prepare, folder):
    """Return a SQLite file."""
    file = shutil.copy(needs.REPOSITORY / f"tests/releases/{version}.db", folder)
    engine = engine_for(f"sqlite:///{file}")
    with engine.begin() as connection:
        prepare(connection)
    engine.dispose()
    return file


@contextmanager
def database(version, prepare, url, folder):
    """Give the database at a URL the release's schema and rows, and yield an engine on it."""
    release = engine_for(f"sqlite:///{copy(version, prepare, folder)}")
    engine, described = engine_for(url), sa.MetaData()
    with release.begin() as source, engine.begin() as target:
        source.execute(sa.text("UPDATE runs SET file_hash = NULL"))  # Made-up ones would clash.
        command.upgrade(schema.alembic_config(target), schema.version_of(source))
        described.reflect(source)
        for table in described.sorted_tables:
            rows = source.execute(table.select()).mappings().all()
            if rows and table.name not in ("alembic_version", "leases"):
                target.execute(table.insert(), list(map(dict, rows)))
                if "id" in table.c and engine.name == "postgresql":
                    sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                    target.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    release.dispose()
    yield engine
    engine.dispose()
