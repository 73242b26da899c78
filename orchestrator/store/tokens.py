"""The API's tokens. Only their hashes are stored."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, select, update

from benchfleet.orchestrator.model.access import Scope, Token
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, now

_WITH_HASH = select(db.Token.__table__).filter_by(hash=bindparam("hash"))  # Every request asks.


def add(transaction: Transaction, token_hash: str, token: Token) -> None:
    times = {"created_at": token.created_at, "expires_at": token.expires_at}
    rights = {"scope": token.scope, "projects": list(token.projects)}
    transaction.add(db.Token(hash=token_hash, name=token.name, **rights, **times))


def with_hash(transaction: Transaction, token_hash: str) -> Token | None:
    row = transaction.connection().execute(_WITH_HASH, {"hash": token_hash}).first()
    return _token(row) if row else None


def list_tokens(transaction: Transaction) -> list[Token]:
    query = select(db.Token).order_by(db.Token.name, db.Token.created_at)
    return list(map(_token, transaction.scalars(query)))


def is_in_use(transaction: Transaction, name: str) -> bool:
    query = select(db.Token.name).where(_active(name, now(transaction)))
    return transaction.scalar(query) is not None


def revoke(transaction: Transaction, name: str) -> None:
    moment = now(transaction)
    transaction.execute(update(db.Token).where(_active(name, moment)).values(revoked_at=moment))


def _active(name: str, moment: datetime) -> ColumnElement[bool]:
    valid = db.Token.expires_at.is_(None) | (db.Token.expires_at > moment)
    return (db.Token.name == name) & db.Token.revoked_at.is_(None) & valid


def _token(row: db.Token | Row[Any]) -> Token:
    times = row.created_at, row.expires_at, row.revoked_at
    return Token(row.name, Scope(row.scope), tuple(row.projects), *times)
