"""The dashboard's login file: its OpenID Connect provider, and who may view or edit."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl
from pydantic_core import PydanticCustomError

from benchfleet.agent.errors import BadInput, Forbidden
from benchfleet.agent.formats.faults import explained
from benchfleet.orchestrator.model.access import Caller, Scope

VARIABLE = "BENCHFLEET_DASHBOARD_LOGIN"  # How the command tells its pages of the file.
CALLBACK = "oauth2callback"  # The path to which the provider sends a visitor back.
_GROUP = "group:"


def _web_address(text: str) -> str:
    HttpUrl(text)  # The text itself is kept, since a provider compares it letter by letter.
    return text


def _callback_address(text: str) -> str:
    if not re.fullmatch(rf"https?://[^\s?#@;]+/{CALLBACK}", text):
        message = f"it must be the dashboard's address, followed by /{CALLBACK}"
        raise PydanticCustomError("callback", message)
    return _web_address(text)


def _entry(text: str) -> str:
    if not re.fullmatch(rf"{_GROUP}.+|\S*[@*]\S*", text):
        message = f'it must be an email address, a glob of addresses, or "{_GROUP}" and a name'
        raise PydanticCustomError("entry", message)
    return text


def _client_options(options: dict[str, Any]) -> dict[str, Any]:
    if "scope" in options and "openid" not in str(options["scope"]).split():
        message = 'its scope must include openid, as in "openid email profile groups"'
        raise PydanticCustomError("scope", message)
    return options


class Provider(BaseModel):
    model_config = ConfigDict(extra="forbid")

    redirect_uri: Annotated[str, AfterValidator(_callback_address)]
    cookie_secret: str = Field(min_length=32, repr=False)  # It signs a login that is under way.
    client_id: str = Field(min_length=1)
    client_secret: str = Field(repr=False)
    server_metadata_url: Annotated[str, AfterValidator(_web_address)]
    # For Authlib: a `scope` that asks for groups, say.
    client_kwargs: Annotated[dict[str, Any], AfterValidator(_client_options)] = {}

    @property
    def home(self) -> str:
        """The dashboard's address as visitors see it. It ends with a slash."""
        return self.redirect_uri.removesuffix(CALLBACK)


class People(BaseModel):
    """Each entry is a glob of email addresses, or "group:NAME"."""

    model_config = ConfigDict(extra="forbid")

    viewers: list[Annotated[str, AfterValidator(_entry)]] = []
    editors: list[Annotated[str, AfterValidator(_entry)]] = []
    trust_unverified_emails: bool = False


class Login(BaseModel):
    model_config = ConfigDict(extra="forbid")

    auth: Provider
    access: People

    @staticmethod
    def read(path: Path) -> "Login":
        with explained(path):
            return _parsed(path.read_text(encoding="utf-8"))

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


@lru_cache(maxsize=1)  # The dashboard reads the file at every check of a visitor's rights.
def _parsed(text: str) -> Login:
    try:
        login = Login.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise BadInput(str(error)) from None
    if not (login.access.viewers or login.access.editors):
        raise BadInput("[access] names no viewers and no editors, so nobody could enter")
    return login
