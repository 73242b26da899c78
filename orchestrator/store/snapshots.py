"""Sources on their way to nodes, under the hash of their content."""

from sqlalchemy import select, update

from benchfleet.agent.builds.archive import key_of
from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.store.database import Transaction, insert_missing, now
from benchfleet.orchestrator.store.tables import Snapshot


def add(transaction: Transaction, archive: bytes) -> str:
    key, moment = key_of(archive), now(transaction)
    used = update(Snapshot).filter_by(key=key).values(used_at=moment).returning(Snapshot.key)
    if transaction.scalar(used) is None:
        insert_missing(transaction, Snapshot, [{"key": key, "archive": archive, "used_at": moment}])
    return key


def exists(transaction: Transaction, key: str) -> bool:
    return transaction.scalar(select(Snapshot.key).filter_by(key=key)) is not None


def get(transaction: Transaction, key: str) -> bytes:
    if (archive := transaction.scalar(select(Snapshot.archive).filter_by(key=key))) is None:
        raise BenchfleetError(
            "its sources are not in the database, as they were pruned or left out of an export: "
            "start it again from the repository"
        )
    return archive
