"""The API's tokens, and the audit log of what was done with them."""

import getpass
import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from benchfleet.agent.errors import BadInput, Forbidden
from benchfleet.agent.names import check_name
from benchfleet.orchestrator.model.access import Action, Caller, Scope, Token
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import actions, tokens
from benchfleet.orchestrator.store.database import Transaction, caller_of, lock_histories, now

_PREFIX = "bft_"  # By which a scanner for leaked secrets can know one.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,62}")
_LONGEST = timedelta(days=36_500)


def _hash(secret: str) -> str:
    """A token has 256 random bits, so a fast hash with no salt hides it."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Tokens(Service):
    def create(
        self, name: str, scope: Scope, projects: Sequence[str] = (), seconds: float | None = None
    ) -> Token:
        """Return a new token with its secret, of which only the hash leaves this process."""
        secret = _PREFIX + secrets.token_urlsafe(32)
        return replace(self.add(name, scope, projects, seconds, _hash(secret)), secret=secret)

    def add(
        self, name: str, scope: Scope, projects: Sequence[str], seconds: float | None, digest: str
    ) -> Token:
        if not _NAME.fullmatch(name):
            raise BadInput(
                f'"{name}" cannot name a token: use up to 63 letters, digits and . _ @ -'
            )
        for project in projects:
            check_name(project, "a project's name")
        if seconds is not None and not 0 < seconds <= _LONGEST.total_seconds():
            raise BadInput("a token must last longer than 0 s, and at most 100 years")
        with self._database.writing() as transaction:
            lock_histories(transaction)  # Any lock would do, so that no two take one name.
            if tokens.is_in_use(transaction, name):
                raise BadInput(f'there is already a token "{name}": revoke it, or use another name')
            moment = now(transaction)
            expiry = moment + timedelta(seconds=seconds) if seconds else None
            token = Token(name, scope, tuple(dict.fromkeys(projects)), moment, expiry)
            tokens.add(transaction, digest, token)
            _record(transaction, f"created the {scope} token {name}")
        return token

    def revoke(self, name: str) -> None:
        with self._database.writing() as transaction:
            if not tokens.is_in_use(transaction, name):
                raise BadInput(f'there is no active token "{name}" (see: benchfleet token list)')
            tokens.revoke(transaction, name)
            _record(transaction, f"revoked the token {name}")

    def every(self) -> list[Token]:
        with self._database.reading() as transaction:
            return tokens.list_tokens(transaction)

    def identify(self, secret: str) -> Caller:
        """Return whose token this is. It is looked up each time, so a revocation holds at once."""
        with self._database.reading() as transaction:
            token = tokens.with_hash(transaction, _hash(secret))
        if not token:
            raise Forbidden("this server knows no such token (see: benchfleet token create)")
        if token.state != "active":
            raise Forbidden(f"the token {token.name} is {token.state}")
        return Caller(f"token {token.name}", token.scope, token.projects)

    def audit(self, limit: int) -> list[Action]:
        with self._database.reading() as transaction:
            return actions.newest(transaction, limit)


def _record(transaction: Transaction, summary: str) -> None:
    """Record a change that came straight to the database. `GuardedLab` records the others."""
    if not caller_of(transaction):
        actions.add(transaction, f"user {getpass.getuser()}, on the database", summary)
