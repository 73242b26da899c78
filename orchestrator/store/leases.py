"""Leases, which say that a coordinator is alive. They run on the database's clock."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import URL, delete, select, update

from benchfleet.orchestrator.store import heartbeats
from benchfleet.orchestrator.store.database import (
    Database,
    DatabaseUnavailable,
    Transaction,
    insert_missing,
    now,
)
from benchfleet.orchestrator.store.tables import Lease

FLEET = "fleet"  # Its row outlives its holders, and marks the database as a fleet's.


def of_run(run: int) -> str:
    return f"run {run}"


def of_node(name: str) -> str:
    """Return the lease whose holder keeps a node from starting rounds."""
    return f"node {name}"


def paused_nodes(transaction: Transaction) -> set[str]:
    names = transaction.scalars(select(Lease.name).where(Lease.name.startswith(of_node("")))).all()
    return {name.removeprefix(of_node("")) for name in names if holder(transaction, name)}


def take(transaction: Transaction, name: str, taker: str, seconds: float) -> bool:
    """Take a lease, or set its end anew, unless another holds it."""
    moment = now(transaction)
    insert_missing(transaction, Lease, [{"name": name, "holder": taker, "expires_at": moment}])
    row = transaction.get(Lease, name, with_for_update=True, populate_existing=True)
    if not row or (row.holder != taker and _expiry(transaction, row) > moment):
        return False
    heartbeats.remove(_url(transaction), name, row.holder)
    row.holder, row.expires_at = taker, moment + timedelta(seconds=seconds)
    transaction.flush()
    return True


def renew(database: Database, name: str, taker: str, seconds: float) -> None:
    """Extend a lease, unless it has passed to another. It waits for no other writer."""
    if database.on_sqlite:
        until = datetime.now(UTC) + timedelta(seconds=seconds)
        try:
            heartbeats.extend(database.url, name, taker, until)
        except OSError as error:
            raise DatabaseUnavailable(f"cannot write beside {database}: {error.strerror}") from None
        return
    with database.writing() as transaction:
        until = now(transaction) + timedelta(seconds=seconds)
        transaction.execute(
            update(Lease).filter_by(name=name, holder=taker).values(expires_at=until)
        )


def release(transaction: Transaction, name: str, taker: str) -> None:
    """Give a lease back. That of a run goes whoever holds it."""
    heartbeats.remove(_url(transaction), name, taker)
    if name == FLEET:
        take(transaction, name, taker, seconds=0)
        return
    for last in transaction.scalars(delete(Lease).filter_by(name=name).returning(Lease.holder)):
        heartbeats.remove(_url(transaction), name, last)


def holder(transaction: Transaction, name: str) -> str | None:
    row = transaction.get(Lease, name, populate_existing=True)
    return row.holder if row and _expiry(transaction, row) > now(transaction) else None


def last_holder(transaction: Transaction, name: str) -> str | None:
    """Return who took a lease last, even if it has run out since."""
    return transaction.scalar(select(Lease.holder).filter_by(name=name))


def any_of_a_run(transaction: Transaction) -> bool:
    names = transaction.scalars(select(Lease.name).where(Lease.name != FLEET)).all()
    return any(holder(transaction, name) for name in names)


def coordinator_is_down(transaction: Transaction) -> bool:
    return is_fleet(transaction) and not holder(transaction, FLEET)


def expiry(transaction: Transaction, name: str) -> datetime:
    return _expiry(transaction, transaction.get_one(Lease, name, populate_existing=True))


def is_fleet(transaction: Transaction) -> bool:
    return transaction.get(Lease, FLEET) is not None


def forget_fleet(transaction: Transaction) -> None:
    """Stop the database being a fleet's, unless a coordinator is alive."""
    row = transaction.get(Lease, FLEET, with_for_update=True, populate_existing=True)
    if row and _expiry(transaction, row) <= now(transaction):
        transaction.delete(row)


def _expiry(transaction: Transaction, row: Lease) -> datetime:
    return heartbeats.expiry(_url(transaction), row.name, row.holder, row.expires_at)


def _url(transaction: Transaction) -> URL:
    return transaction.get_bind().engine.url
