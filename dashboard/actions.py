"""Carries out what a button asks for: once, however often it is clicked, and only for an editor."""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from threading import Lock

import streamlit as st

from benchfleet.agent.errors import BenchfleetError, Forbidden
from benchfleet.dashboard import visitors
from benchfleet.dashboard.text import escape

# The second half of a double click may land on whatever button has moved under the pointer.
DOUBLE_CLICK_SECONDS = 1.0
_REPEAT_SECONDS = 10  # The very same action within this time is an impatient second click.

Address = Mapping[str, str]  # The parameters of the view to go to.


@dataclass
class _Last:
    """A visitor's last action. Streamlit may handle a second click while the first is under way."""

    lock: Lock = field(default_factory=Lock)
    what: Hashable = None
    ended: float = float("-inf")
    address: Address | None = None
    error: str | None = None
    caution: str | None = None


def _last() -> _Last:
    last: _Last = st.session_state.setdefault("last action", _Last())
    return last


def perform(what: Hashable, action: Callable[[], Address | None]) -> bool:
    """Carry out an action, and return whether it is done. `what` has all that it acts on."""
    last = _last()
    with last.lock:
        window = _REPEAT_SECONDS if what == last.what else DOUBLE_CLICK_SECONDS
        if is_new := time.monotonic() - last.ended > window:
            try:
                _require_rights()
                last.address, last.error = action(), None
                last.what, last.ended = what, time.monotonic()
            except BenchfleetError as error:
                last.address, last.error = None, str(error)
    if last.address is not None:
        st.query_params.from_dict(last.address)
    return not last.error and (is_new or what == last.what)


def _require_rights() -> None:
    """The button may have been drawn before the visitor logged out, or lost their rights."""
    try:
        visitors.require_editor()
    except BenchfleetError as error:
        raise Forbidden(f"Nothing was changed. {error}") from None


def caution(text: str | None) -> None:
    """Tell the visitor of a doubt about an action that did succeed."""
    _last().caution = text


def show_outcome() -> None:
    """Say why the last action failed, if it did. The place is kept, so that nothing else moves."""
    last, place = _last(), st.empty()
    if last.error:
        place.container(key="outcome").error(escape(last.error))
    elif last.caution:
        place.container(key="outcome").warning(escape(last.caution))
    last.error = last.caution = None
