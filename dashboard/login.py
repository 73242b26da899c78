"""Asks a visitor to log in, if the dashboard was started with `--login`."""

import os
from pathlib import Path

import streamlit as st

from benchfleet.agent.errors import Forbidden
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.access import Caller, Scope
from benchfleet.orchestrator.model.login import VARIABLE, Login


def visitor() -> Caller | None:
    """Return who is looking, or None if there is no login. For a stranger, the page ends here."""
    if not (file := os.environ.get(VARIABLE)):
        return None
    if not st.user.is_logged_in:
        st.title("benchfleet")
        st.button("Log in", on_click=st.login, type="primary")
        st.stop()
    try:
        # The file is read each time, so that whoever is taken out of it loses access at once.
        caller = Login.read(Path(file)).caller(st.user.to_dict())
    except Forbidden as error:
        st.error(escape(str(error)))
        st.button("Log out", on_click=st.logout)
        st.stop()
    with st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        role = "viewer" if caller.scope == Scope.READ else "editor"
        st.text(f"{caller.name}, {role}", width="content")
        st.button("Log out", on_click=st.logout, type="tertiary")
    return caller
