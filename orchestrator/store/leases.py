"""Leases, which say that a coordinator is alive. They run on the database's clock."""

from datetime import datetime, timedelta

from sqlalchemy import delete, select, update

from benchfleet.orchestrator.store.database import Transaction, insert_missing, now
from benchfleet.orchestrator.store.tables import Lease

FLEET = "fleet"  # Its row outlives its holders, and marks the database as a fleet's.


def of_run(run: int) -> str:
    return f"run {run}"


def take(transaction: Transaction, name: str, taker: str, seconds: float) -> bool:
    """Take or renew a lease, unless another holds it."""
    moment = now(transaction)
    insert_missing(transaction, Lease, [{"name": name, "holder": taker, "expires_at": moment}])
    taken = transaction.scalar(
        update(Lease)
        .where(Lease.name == name, (Lease.holder == taker) | (Lease.expires_at <= moment))
        .values(holder=taker, expires_at=moment + timedelta(seconds=seconds))
        .returning(Lease.name)
        .execution_options(synchronize_session=False)
    )
    return taken is not None


def release(transaction: Transaction, name: str, taker: str) -> None:
    if name == FLEET:
        take(transaction, name, taker, seconds=0)
    else:
        transaction.execute(delete(Lease).filter_by(name=name))


def holder(transaction: Transaction, name: str) -> str | None:
    alive = Lease.expires_at > now(transaction)
    return transaction.scalar(select(Lease.holder).where(Lease.name == name, alive))


def any_of_a_run(transaction: Transaction) -> bool:
    """Return whether a run holds a lease, which a long write to SQLite would make it lose."""
    alive = select(Lease.name).where(Lease.name != FLEET, Lease.expires_at > now(transaction))
    return transaction.scalar(alive) is not None


def coordinator_is_down(transaction: Transaction) -> bool:
    return is_fleet(transaction) and not holder(transaction, FLEET)


def expiry(transaction: Transaction, name: str) -> datetime:
    return transaction.scalars(select(Lease.expires_at).filter_by(name=name)).one()


def is_fleet(transaction: Transaction) -> bool:
    return transaction.get(Lease, FLEET) is not None


def forget_fleet(transaction: Transaction) -> None:
    """Stop the database being a fleet's, unless a coordinator is alive."""
    expired = Lease.expires_at <= now(transaction)
    transaction.execute(delete(Lease).where(Lease.name == FLEET, expired))
