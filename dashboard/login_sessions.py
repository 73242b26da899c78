"""Who has logged in. A browser's cookie holds only a random key, so a logout ends it everywhere."""

import hashlib
import logging
import os
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BadInput, Forbidden, Unavailable
from benchfleet.orchestrator.model.access import Caller
from benchfleet.orchestrator.model.login import VARIABLE, Login

LIFETIME_SECONDS = 30 * 24 * 60 * 60
MOST_PER_PERSON = 20  # Anyone whom the provider knows can log in, as often as they like.

_log = logging.getLogger(__name__)


class NotLoggedIn(Forbidden):
    """The visitor never logged in, or has logged out, or their login has expired."""


@dataclass(frozen=True)
class Session:
    claims: Mapping[str, Any]  # What the provider said of the person.
    id_token: str  # The provider wants it back at a logout.
    expires_at: float


class Sessions:
    def __init__(self, file: Path) -> None:
        self.provider = Login.read(file).auth
        # Browsers send one cookie to every port of a host, where other dashboards may be.
        self.cookie = f"benchfleet_{hashlib.sha256(self.provider.home.encode()).hexdigest()[:8]}"
        self._file = file
        self._by_key: dict[str, Session] = {}
        self._logged_fault: str | None = None

    def start(self, claims: Mapping[str, Any], id_token: str) -> str:
        """Return the key of a new session. It ends the person's oldest, if they have too many."""
        self._by_key = {key: session for key, session in self._by_key.items() if self.find(key)}
        new_key = secrets.token_urlsafe(32)
        self._by_key[new_key] = Session(claims, id_token, time.time() + LIFETIME_SECONDS)
        persons_keys = [
            key for key, session in self._by_key.items() if session.claims["sub"] == claims["sub"]
        ]
        for key in persons_keys[:-MOST_PER_PERSON]:
            self.end(key)
        return new_key

    def find(self, key: str) -> Session | None:
        session = self._by_key.get(key)
        return session if session and session.expires_at > time.time() else None

    def end(self, key: str) -> Session | None:
        return self._by_key.pop(key, None)

    def caller(self, key: str) -> Caller:
        """Return a session's person, with the rights that the login file gives them now."""
        if not (session := self.find(key)):
            raise NotLoggedIn("You are not logged in.")
        return self._read_file().caller(session.claims)

    def _read_file(self) -> Login:
        try:
            login = Login.read(self._file)
        except BadInput as error:
            # The fault may quote the file, which holds secrets. So visitors are not shown it.
            if str(error) != self._logged_fault:
                _log.error("Nobody can enter until the login file is mended: %s", error)
                self._logged_fault = str(error)
            raise Unavailable(
                "The dashboard is closed, since its login file has a fault. "
                "Whoever runs it will find the cause in its log."
            ) from None
        self._logged_fault = None
        return login


@cache
def _sessions_of(file: str) -> Sessions:
    return Sessions(Path(file))


def sessions() -> Sessions | None:
    """Return this dashboard's sessions, or None if it has no login."""
    file = os.environ.get(VARIABLE)
    return _sessions_of(file) if file else None
