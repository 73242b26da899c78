"""Opening a database, and transactions on it."""

import copy
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from benchfleet.agent.errors import BadInput, BenchfleetError, Unavailable
from benchfleet.agent.folders import data_folder
from benchfleet.orchestrator.model.access import Caller
from benchfleet.orchestrator.store.schema import ensure_schema, version_of
from benchfleet.orchestrator.store.tables import Base, Project

Transaction = Session

_SQLITE_PATIENCE = 120  # Seconds to wait for another writer.
_HISTORIES_LOCK = 0x68697374  # A PostgreSQL advisory lock's number.
_POOL: dict[str, Any] = {"pool_size": 16}  # For the threads of `serve`. They open on demand.
_BATCH = 5000  # Well under both databases' limits on the values in one statement.


class DatabaseUnavailable(Unavailable):
    pass


class Database:
    caller: Caller | None = None  # See `seen_by`.
    _connection: sa.Connection | None = None  # See `as_one_transaction`.

    def __init__(
        self, url: str | None = None, *, upgrade: bool = False, create: bool = True
    ) -> None:
        """Open `url`, else BENCHFLEET_DB, else SQLite in the data folder.

        A missing or empty one is set up. Without `create`, it is refused.
        """
        self.url = _resolve(url or os.environ.get("BENCHFLEET_DB"))
        self._engine = _engine(self.url)
        with self._explained():
            self.is_new = self._is_empty()
            if self.is_new and not create:
                raise BadInput(f"there is no benchfleet database at {self}")
            ensure_schema(self._engine, upgrade=upgrade)

    def _is_empty(self) -> bool:
        if self.on_sqlite and not Path(str(self.url.database)).exists():
            return True  # Connecting would create the file.
        with self._engine.connect() as connection:
            return version_of(connection) is None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    def __str__(self) -> str:
        """Return the URL without its password, wherever in it that is."""
        shown = self.url.set(drivername=self.url.get_backend_name())
        secrets = [name for name in shown.query if name.endswith("password")]
        return shown.difference_update_query(secrets).render_as_string()

    @property
    def on_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    def compact(self) -> None:
        """Give freed space back. PostgreSQL sees to that itself."""
        if self.on_sqlite:
            engine = self._engine.execution_options(outside_transaction=True)
            with self._explained(), engine.connect() as connection:
                for step in ("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
                    connection.exec_driver_sql(step)

    def may_write(self, table: str) -> bool:
        if self.on_sqlite:
            return os.access(str(self.url.database), os.W_OK)
        writable = sa.func.current_setting("transaction_read_only") == "off"
        granted = sa.func.has_any_column_privilege(table, "UPDATE")
        with self.reading() as transaction:
            return bool(transaction.scalar(sa.select(writable & granted)))

    def seen_by(self, caller: Caller) -> Self:
        """Return a view whose runs, results and alerts are those of the caller's projects."""
        view = copy.copy(self)
        view.caller = caller
        return view

    @contextmanager
    def as_one_transaction(self) -> Iterator[Self]:
        """Yield a view whose transactions all commit at the end of the block, or not at all."""
        view, engine = copy.copy(self), self._engine.execution_options(writing=True)
        with self._explained(), engine.begin() as view._connection:
            yield view

    def _session(self, engine: sa.Engine, *, writes: bool = False) -> Session:
        joining: Any = "create_savepoint" if writes else "rollback_only"
        bind, info = self._connection or engine, {"caller": self.caller}
        return Session(bind, info=info, join_transaction_mode=joining)

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Transaction]:
        """Open a transaction. With `snapshot`, all its queries see one moment, as on SQLite."""
        engine = self._engine
        if snapshot and not self.on_sqlite:
            engine = engine.execution_options(isolation_level="REPEATABLE READ")
        with self._explained(), self._session(engine) as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """Open a transaction that commits at the end of the block, or not at all."""
        engine = self._engine.execution_options(writing=True)
        with self._explained(), self._session(engine, writes=True) as session, session.begin():
            yield session

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            passing = isinstance(error, sa.exc.OperationalError) or error.connection_invalidated
            cause = str(error.orig).strip().splitlines()[0]
            kind = DatabaseUnavailable if passing else BenchfleetError
            raise kind(f"cannot use the database {self}: {cause}") from error


def sqlite_url(file: Path) -> str:
    return sa.URL.create("sqlite", database=str(file.absolute())).render_as_string()


def _resolve(text: str | None) -> sa.URL:
    if not text:
        return sa.URL.create("sqlite", database=str(data_folder() / "benchfleet.db"))
    forms = "use sqlite:///FILE or postgresql://USER@HOST/NAME"
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise BadInput(f"the database is not given as a URL: {forms}") from None
    if "@" in f"{url.host}{url.database if url.host else ''}":
        raise BadInput("the database's URL has a second @: in a password, write it as %40")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise BadInput(f"cannot keep results in {url.drivername}://: {forms}")
    return url


def _engine(url: sa.URL) -> sa.Engine:
    if url.get_backend_name() == "postgresql":
        patience = {"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 15}
        defaults = {name: value for name, value in patience.items() if name not in url.query}
        return sa.create_engine(url, pool_pre_ping=True, connect_args=defaults, **_POOL)
    settings = {"timeout": _SQLITE_PATIENCE, "isolation_level": None}
    engine = sa.create_engine(url, connect_args=settings, json_deserializer=_json_or_text, **_POOL)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        # With a write-ahead log, readers and the writer do not block each other.
        with suppress(sqlite3.OperationalError):  # It is read-only, or another is setting it.
            connection.execute("PRAGMA journal_mode = WAL")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A transaction that reads and then writes cannot wait for another writer; it fails.
        options = connection.get_execution_options()
        if not options.get("outside_transaction"):
            connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writing") else "BEGIN")

    return engine


def _json_or_text(text: str) -> object:
    """Read a JSON column. SQLite lets any text in, and one such row must not stop a whole query."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def caller_of(transaction: Transaction) -> Caller | None:
    return transaction.info.get("caller")


def visible(transaction: Transaction) -> sa.ColumnElement[bool]:
    """Narrow a query that joins the projects to those that the caller may see."""
    caller = caller_of(transaction)
    return Project.name.in_(caller.projects) if caller and caller.projects else sa.true()


def now(transaction: Transaction) -> datetime:
    """Return the database's time, which is the one that every machine of a fleet agrees on."""
    if transaction.get_bind().dialect.name == "sqlite":
        return datetime.now(UTC)
    moment: datetime = transaction.scalars(sa.select(sa.func.clock_timestamp())).one()
    return moment.astimezone(UTC)


def lock_histories(transaction: Transaction) -> None:
    """Wait until no other import, restore, rename or deletion is under way.

    Each decides by what is stored, so two at once would both add a result. SQLite has one writer.
    """
    if transaction.get_bind().dialect.name == "postgresql":
        transaction.execute(sa.select(sa.func.pg_advisory_xact_lock(_HISTORIES_LOCK)))


def insert_missing(
    transaction: Transaction, table: type[Base] | sa.Table, rows: Sequence[Mapping[str, Any]]
) -> None:
    """Insert the rows that break no unique key, even as others insert the same."""
    dialect: Any = sqlite if transaction.get_bind().dialect.name == "sqlite" else postgresql
    if rows:
        adding = dialect.insert(getattr(table, "__table__", table))
        transaction.execute(adding.on_conflict_do_nothing(), rows)


def id_of(transaction: Transaction, table: Any, key: Mapping[str, Any], **rest: Any) -> int:
    """Return the id of the row with that unique key, which is made if it is new."""
    query = sa.select(table.id).filter_by(**key)
    if (found := transaction.scalar(query)) is None:
        insert_missing(transaction, table, [{**key, **rest}])
        found = transaction.scalars(query).one()
    return int(found)


def in_batches(
    transaction: Transaction, query: sa.Select[*tuple[Any, ...]], column: Any, values: Sequence[Any]
) -> Iterator[Any]:
    """Yield a query's rows whose column has one of the values, however many those are."""
    transaction.flush()
    for batch in batches(values):
        yield from transaction.connection().execute(query.where(column.in_(batch))).all()


def batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    for start in range(0, len(items), _BATCH):
        yield items[start : start + _BATCH]
