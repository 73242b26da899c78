"""The API's tokens, and the audit log of what was done with them."""

import getpass
import re
from datetime import timedelta

from benchfleet.agent.errors import BadInput, Forbidden
from benchfleet.agent.names import check_name
from benchfleet.orchestrator.model.access import Action, Caller, Token, hash_of
from benchfleet.orchestrator.model.orders import NewToken
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import actions, tokens
from benchfleet.orchestrator.store.database import Transaction, caller_of, lock_histories, now

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,62}")
_LONGEST = timedelta(days=36_500)


class Tokens(Service):
    def add(self, new: NewToken) -> Token:
        name, scope, projects, seconds = new.name, new.scope, new.projects, new.expires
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
            tokens.add(transaction, new.sha256, token)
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
            token = tokens.with_hash(transaction, hash_of(secret))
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
