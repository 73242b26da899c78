"""The dashboard's login file: its OpenID Connect provider, and who may view or edit."""

import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from benchfleet.agent.errors import BadInput, Forbidden
from benchfleet.agent.formats.faults import explained
from benchfleet.orchestrator.model.access import Caller, Scope

VARIABLE = "BENCHFLEET_DASHBOARD_LOGIN"  # How the command tells its pages of the file.
_GROUP = "group:"


class Provider(BaseModel):
    """Streamlit reads this table itself, and knows further keys."""

    redirect_uri: str = Field(pattern="^https?://.+/oauth2callback$")
    cookie_secret: str = Field(min_length=32)  # Whoever guesses it can be anyone.
    client_id: str
    client_secret: str
    server_metadata_url: str = Field(pattern="^https?://")


class People(BaseModel):
    """Each entry is a glob of email addresses, or "group:NAME"."""

    model_config = ConfigDict(extra="forbid")

    viewers: list[str] = []
    editors: list[str] = []
    trust_unverified_emails: bool = False


class Login(BaseModel):
    model_config = ConfigDict(extra="forbid")

    auth: Provider
    access: People

    @classmethod
    def read(cls, path: Path) -> "Login":
        with explained(path):
            try:
                login = cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))
            except tomllib.TOMLDecodeError as error:
                raise BadInput(str(error)) from None
            if not (login.access.viewers or login.access.editors):
                raise BadInput("[access] names no viewers and no editors, so nobody could enter")
        return login

    def caller(self, claims: Mapping[str, Any]) -> Caller:
        """Return a person with their rights, given what the provider says of them."""
        email, groups = str(claims.get("email") or "").lower(), claims.get("groups") or ()
        groups = [groups] if isinstance(groups, str) else groups
        # Some providers let anyone type any address into their profile.
        verified = claims.get("email_verified") in (True, "true")
        is_sure = bool(email) and (verified or self.access.trust_unverified_emails)
        name = email if is_sure else f"user {claims.get('sub')}"

        def is_among(entries: Sequence[str]) -> bool:
            return any(
                entry.removeprefix(_GROUP) in groups
                if entry.startswith(_GROUP)
                else is_sure and fnmatchcase(email, entry.lower())
                for entry in entries
            )

        if is_among(self.access.editors):
            return Caller(name, Scope.ADMIN)
        if is_among(self.access.viewers):
            return Caller(name, Scope.READ)
        doubt = "" if is_sure else ", as the provider has not verified an email address"
        raise Forbidden(f"{email or name} is no viewer or editor of this dashboard{doubt}")
