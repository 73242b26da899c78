"""Creating a token. Its secret is made here, and only the hash of it leaves this process."""

from collections.abc import Sequence

from benchfleet.orchestrator.model.access import Scope, Token, hash_of, new_secret
from benchfleet.orchestrator.model.orders import NewToken
from benchfleet.orchestrator.services import Lab


def create(
    lab: Lab, name: str, scope: Scope, projects: Sequence[str] = (), seconds: float | None = None
) -> Token:
    secret = new_secret()
    token = lab.tokens.add(NewToken(name, scope, hash_of(secret), tuple(projects), seconds))
    return token.copy_with(secret=secret)
