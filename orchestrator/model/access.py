"""Who is asking, what they may do, and the record of what they did."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from benchfleet.agent.errors import Forbidden
from benchfleet.orchestrator.model.public import (
    ON_REQUEST,
    Public,
    derived,
    named,
)

URL_VARIABLE, TOKEN_VARIABLE = "BENCHFLEET_URL", "BENCHFLEET_TOKEN"
_PREFIX = "bft_"  # By which a scanner for leaked secrets can know one.


def new_secret() -> str:
    return _PREFIX + secrets.token_urlsafe(32)


def hash_of(secret: str) -> str:
    """A token has 256 random bits, so a fast hash with no salt hides it."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Scope(StrEnum):
    """Each scope includes those before it."""

    READ = "read"
    REPORT = "report"
    RUN = "run"
    ADMIN = "admin"

    def includes(self, other: "Scope") -> bool:
        return list(Scope).index(self) >= list(Scope).index(other)


@dataclass(frozen=True)
class Caller:
    name: str  # As the audit log shows it: "token ci", or a person's email address.
    scope: Scope
    projects: tuple[str, ...] = ()  # If there are any, it sees and changes only these.

    def require(self, scope: Scope, action: str) -> None:
        if not self.scope.includes(scope):
            raise Forbidden(
                f"{self.name} has the scope {self.scope}, and needs {scope} to {action}"
            )

    def require_project(self, project: str) -> None:
        if self.projects and project not in self.projects:
            allowed = ", ".join(self.projects)
            raise Forbidden(f'{self.name} is limited to {allowed}, and this is of "{project}"')

    def require_whole_lab(self, action: str) -> None:
        if self.projects:
            allowed = ", ".join(self.projects)
            raise Forbidden(f"{self.name} is limited to {allowed}, so it cannot {action}")


@dataclass(frozen=True)
class Token(Public):
    name: str
    scope: Scope
    projects: tuple[str, ...]
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None = None
    # Only the command that creates the token ever knows it.
    secret: Annotated[str | None, named("token"), ON_REQUEST] = None

    @derived
    def state(self) -> str:
        expired = self.expires_at and self.expires_at <= datetime.now(UTC)
        return "revoked" if self.revoked_at else "expired" if expired else "active"


@dataclass(frozen=True)
class Action:
    """An entry of the audit log."""

    id: int
    time: datetime
    actor: str
    summary: str
