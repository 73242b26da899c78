"""The audit log. It also knows a request again, so that a retried one is carried out once."""

from sqlalchemy import insert, select, update

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.access import Action
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, insert_missing, now


def add(transaction: Transaction, actor: str, summary: str) -> None:
    entry = {"time": now(transaction), "actor": actor, "summary": summary}
    transaction.execute(insert(db.Action).values(entry))


def claim(transaction: Transaction, actor: str, key: str, request_hash: str) -> str | None:
    """Begin a request's entry. If it was carried out before, return the answer that it got.

    If a twin of the request is under way, this waits for that one's transaction to end.
    """
    entry = {"time": now(transaction), "summary": "", "request_hash": request_hash}
    insert_missing(transaction, db.Action, [{"actor": actor, "request_key": key, **entry}])
    row = transaction.scalars(select(db.Action).filter_by(actor=actor, request_key=key)).one()
    if row.request_hash != request_hash:
        raise BadInput(f'the Idempotency-Key "{key}" was used for another request: give a new one')
    return row.answer


def complete(transaction: Transaction, actor: str, key: str, summary: str, answer: str) -> None:
    claimed = update(db.Action).filter_by(actor=actor, request_key=key)
    transaction.execute(claimed.values(summary=summary, answer=answer))


def newest(transaction: Transaction, limit: int) -> list[Action]:
    query = select(db.Action.id, db.Action.time, db.Action.actor, db.Action.summary)
    rows = transaction.execute(query.order_by(db.Action.id.desc()).limit(limit))
    return [Action(*row) for row in rows]
