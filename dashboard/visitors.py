"""What a visitor may do. A page stays open for hours, so that is asked anew at each use."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec

import streamlit as st
from pydantic import HttpUrl

from benchfleet.agent.errors import BenchfleetError, Forbidden
from benchfleet.dashboard.login_sessions import Sessions, sessions
from benchfleet.dashboard.proxies import is_direct
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.access import Caller, Scope
from benchfleet.orchestrator.model.dashboard import WRITABLE_AT
from benchfleet.orchestrator.model.links import READ_ONLY
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.guarded import RecheckedLab

P = ParamSpec("P")

_RIGHTS_SHOWN = "rights shown"  # A key of the session's state: those that the page was drawn for.


@dataclass(frozen=True)
class Anonymous:
    """A visitor of a dashboard that has no login."""

    is_read_only: bool

    def caller(self) -> Caller:
        return Caller("a visitor", Scope.READ if self.is_read_only else Scope.ADMIN)

    def why_read_only(self) -> str | None:
        if not self.is_read_only:
            return None
        return (
            "This dashboard is read-only, since it is shared or behind a proxy. "
            "To make changes, start it with `--login` or `--allow-writes`."
        )

    def view_of(self, lab: Lab) -> Lab:
        return RecheckedLab(lab, self.caller) if self.is_read_only else lab


@dataclass(frozen=True)
class Person:
    """A visitor of a dashboard that has a login, who may or may not have logged in."""

    sessions: Sessions
    key: str

    def caller(self) -> Caller:
        return self.sessions.caller(self.key)

    def why_read_only(self) -> str | None:
        is_viewer = self.caller().scope == Scope.READ
        return "You are a viewer here, and only editors can make changes." if is_viewer else None

    def view_of(self, lab: Lab) -> Lab:
        return RecheckedLab(lab, self.caller)


def current() -> Anonymous | Person:
    if not (logins := sessions()):
        address = os.environ.get(WRITABLE_AT)
        is_from_elsewhere = bool(address and not is_direct(st.context.headers, address))
        return Anonymous(is_read_only=is_from_elsewhere or bool(os.environ.get(READ_ONLY)))
    # A browser also sends the cookie for pages on other ports of the host, which are not ours.
    home = HttpUrl(logins.provider.home)
    origin = str(home).removesuffix(home.path or "")
    is_our_page = st.context.headers.get("Origin") == origin
    return Person(logins, st.context.cookies.get(logins.cookie, "") if is_our_page else "")


def require_editor() -> None:
    if reason := current().why_read_only():
        raise Forbidden(reason)


def _rights() -> Caller | type[BenchfleetError]:
    """Return the visitor's rights, or the kind of reason why they have none."""
    try:
        return current().caller()
    except BenchfleetError as error:
        return type(error)


def note_rights() -> None:
    """Remember the rights for which the whole page is about to be drawn."""
    st.session_state[_RIGHTS_SHOWN] = _rights()


def rechecked(draw: Callable[P, None]) -> Callable[P, None]:
    """Wrap a fragment or a dialog, which Streamlit redraws without the frame around the page."""

    @wraps(draw)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> None:
        if _rights() != st.session_state[_RIGHTS_SHOWN]:
            st.rerun()
        try:
            draw(*arguments, **keywords)
        except BenchfleetError as error:
            st.error(escape(str(error)))

    return checked


def refreshing(seconds: float) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Make a part of a page redraw itself, for as long as the visitor's rights stay the same."""
    return lambda draw: st.fragment(rechecked(draw), run_every=seconds)
