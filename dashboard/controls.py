"""Widgets whose state is the page's URL, so that the URL restores any view."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import streamlit as st

from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.model.links import READ_ONLY
from benchfleet.orchestrator.reports.markdown import escape
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.guarded import GuardedLab

T = TypeVar("T")


def _bound(name: str, value: object) -> dict[str, Any]:
    key = f"url:{name}"

    def to_url() -> None:
        new = st.session_state[key]
        if new is None:
            st.query_params.pop(name, None)
        else:  # An empty list is a choice too, and must not bring the default back.
            st.query_params[name] = [*map(str, new)] or "" if isinstance(new, list) else str(new)

    st.session_state[key] = value
    return {"key": key, "on_change": to_url}


def _asked(name: str, options: Sequence[T], default: T | None) -> T:
    given = st.query_params.get(name)
    found = next((option for option in options if str(option) == given), None)
    if given and found is None:
        st.warning(escape(f'The address asks for {name} "{given}", which is not a choice here.'))
    return found if found is not None else default if default in options else options[0]  # type: ignore[return-value]


def one_of(
    label: str,
    name: str,
    options: Sequence[T],
    default: T | None = None,
    show: Callable[[T], str] = str,
) -> T:
    value = _asked(name, options, default)
    # Streamlit knows an option by its label, so no two may share one.
    distinct = len({show(option) for option in options}) == len(options)
    st.selectbox(label, options, format_func=show if distinct else str, **_bound(name, value))
    return value


def switch(label: str, name: str, options: Sequence[T], default: T | None = None) -> T:
    """Offer a few choices as buttons. They are drawn as Markdown, so none may be a user's text."""
    value = _asked(name, options, default)
    st.segmented_control(label, options, required=True, **_bound(name, value))
    return value


def some_of(
    label: str, name: str, options: Sequence[str], default: Sequence[str] = (), empty: str = "Any"
) -> list[str]:
    given = st.query_params.get_all(name) if name in st.query_params else default
    value = [option for option in dict.fromkeys(given) if option in options]
    st.multiselect(label, options, placeholder=empty, **_bound(name, value))
    return value


def text(label: str, name: str, placeholder: str) -> str:
    value = st.query_params.get(name, "")
    st.text_input(label, placeholder=placeholder, **_bound(name, value))
    return value.strip()


def number_in_url(name: str) -> int | None:
    text = st.query_params.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 19 else None


def why_read_only(lab: Lab, table: str) -> str | None:
    if isinstance(lab, GuardedLab) and lab.caller.scope == Scope.READ:
        return "You are a viewer here, and only editors can make changes."
    if os.environ.get(READ_ONLY):
        return "This dashboard is read-only, since others can reach it (see: `--login`)."
    return None if lab.maintenance.may_write(table) else "The dashboard's role is read-only."
