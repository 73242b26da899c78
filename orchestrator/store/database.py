"""Opening a database, and transactions on it."""

import copy
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from benchfleet.agent.errors import BadInput, BenchfleetError, Unavailable
from benchfleet.orchestrator.model.access import Caller
from benchfleet.orchestrator.store import sqlite_file
from benchfleet.orchestrator.store.schema import ensure_schema, version_of
from benchfleet.orchestrator.store.tables import Base, Project

Transaction = Session

_HISTORIES_LOCK = 0x68697374  # A PostgreSQL advisory lock's number.
_POOL: dict[str, Any] = {"pool_size": 16}  # For the threads of `serve`. They open on demand.
_BATCH = 5000  # Well under both databases' limits on the values in one statement.


class DatabaseUnavailable(Unavailable):
    pass


class DatabaseBusy(DatabaseUnavailable):
    """Another process holds a lock for long. Nothing is broken."""


class Database:
    caller: Caller | None = None  # See `seen_by`.
    _connection: sa.Connection | None = None  # See `as_one_transaction`.

    def __init__(
        self,
        url: str | Path | None = None,
        *,
        upgrade: bool = False,
        create: bool = True,
        keep_old: bool = True,
    ) -> None:
        """Open a URL or a SQLite file, else BENCHFLEET_DB, else SQLite in the data folder.

        A missing or empty one is set up. Without `create`, it is refused.
        With `keep_old`, a SQLite file is copied before it is upgraded.
        """
        self.url = _resolve(url or os.environ.get("BENCHFLEET_DB") or sqlite_file.default_file())
        self._engine = _engine(self.url)
        with self._explained():
            self.is_new = self._is_empty()
            if self.is_new and not create:
                raise BadInput(f"there is no benchfleet database at {self}")
            if self.is_new and self.on_sqlite:
                self._create_file()
            self.was_upgraded = ensure_schema(self._engine, upgrade=upgrade, keep_old=keep_old)

    def _create_file(self) -> None:
        try:
            sqlite_file.create(sqlite_file.file_of(self.url))
        except OSError as error:
            raise DatabaseUnavailable(f"cannot use the database {self}: {error.strerror}") from None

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
        if self.on_sqlite:  # A file's name may have bytes that a URL cannot.
            return f"sqlite:///{self.url.database}"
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
    def exclusively(self, task: str) -> Iterator[None]:
        """Let one process at a time do a task. It holds up no writer, and ends with its process."""
        if self.on_sqlite:
            with sqlite_file.lock(sqlite_file.file_of(self.url), task):
                yield
        else:
            with self.reading() as transaction:
                # A transaction's lock, unlike a session's, also works behind PgBouncer.
                number = zlib.crc32(task.encode())
                transaction.execute(sa.select(sa.func.pg_advisory_xact_lock(number)))
                yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().splitlines()[0]
            message = f"cannot use the database {self}: {cause}"
            if sqlite_file.is_busy(error.orig):
                raise DatabaseBusy(message) from error
            if not (isinstance(error, sa.exc.OperationalError) or error.connection_invalidated):
                raise BenchfleetError(message) from error
            if self.on_sqlite and sqlite_file.lacks_room(error, sqlite_file.file_of(self.url)):
                message = f"cannot use the database {self}: its disk is full"
            raise DatabaseUnavailable(message) from error


def _resolve(given: str | Path) -> sa.URL:
    if isinstance(given, Path):
        return sa.URL.create("sqlite", database=str(given.absolute()))
    forms = "use sqlite:///FILE or postgresql://USER@HOST/NAME"
    try:
        url = sa.make_url(given)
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
    if url.get_backend_name() == "sqlite":
        return sqlite_file.engine_for(url, **_POOL)
    patience = {"connect_timeout": 10, "tcp_user_timeout": 30_000, "keepalives_idle": 15}
    defaults = {name: value for name, value in patience.items() if name not in url.query}
    # Nothing may outlast a transaction, since a pooler such as PgBouncer hands the session to
    # another client. So no statement is prepared.
    settings = {**defaults, "prepare_threshold": None}
    return sa.create_engine(url, pool_pre_ping=True, connect_args=settings, **_POOL)


def caller_of(transaction: Transaction) -> Caller | None:
    return transaction.info.get("caller")


def visible(transaction: Transaction) -> sa.ColumnElement[bool]:
    """Narrow a query that joins the projects to those that the caller may see."""
    caller = caller_of(transaction)
    return Project.name.in_(caller.projects) if caller and caller.projects else sa.true()


def looked_up(column: Any, key: Any) -> sa.ScalarSelect[Any]:
    """Return a column of the row whose id is in `key`, or null.

    For a small table, that is cheaper than an outer join: PostgreSQL takes 10 ms to plan ten joins.
    """
    (table,) = sa.select(column).get_final_froms()
    return sa.select(column).where(table.c.id == key).correlate_except(table).scalar_subquery()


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
    connection = transaction.connection()
    for batch in batches(values):
        if connection.dialect.name == "sqlite":
            chosen = column.in_(batch)
        else:  # One parameter for them all, so that the statement is not written anew each time.
            chosen = column == sa.any_(sa.literal(list(batch), postgresql.ARRAY(column.type)))
        yield from connection.execute(query.where(chosen)).all()


def batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    for start in range(0, len(items), _BATCH):
        yield items[start : start + _BATCH]
