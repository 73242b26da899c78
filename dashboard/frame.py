"""What surrounds every page: the login, the database, and a message when that is away."""

import os
from importlib import import_module

import streamlit as st

from benchfleet.agent.errors import BenchfleetError
from benchfleet.dashboard import actions, controls, login, visitors
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.reports.templates import render
from benchfleet.orchestrator.services import Lab

# Each is a module of screens/, with a function `page(lab)`.
PAGES = ("fleet", "compare", "machine", "checks", "projects", "history", "regressions", "runs")

_STYLE = """
[data-testid="stMainBlockContainer"] { padding: 4.5rem 3rem 3rem }
@media (max-width: 700px) { [data-testid="stMainBlockContainer"] { padding: 4rem 0.75rem } }
h1 { font-size: 1.9rem !important; overflow-wrap: anywhere } h3 { font-size: 1.25rem !important }
a.onward { color: inherit; text-decoration: underline #8888; text-underline-offset: 3px }
/* Why a button failed stays in sight, however far down the page that button is. */
div:has(> .st-key-outcome) { position: sticky; top: 3.75rem; z-index: 9;
  backdrop-filter: blur(2rem) }
"""


@st.cache_resource(show_spinner=False)
def _lab(url: str | None) -> Lab:
    return Lab(url)


def draw(name: str) -> None:
    st.html(f"<style>{render('parts.css')}{_STYLE}</style>")
    visitors.note_rights()
    visitor = visitors.current()
    is_admitted = isinstance(visitor, visitors.Anonymous) or login.admit(visitor, name)
    actions.show_outcome()
    if not is_admitted:
        return
    try:
        lab = visitor.view_of(_lab(os.environ.get("BENCHFLEET_DB")))
        with controls.defaults_in_address():
            import_module(f"benchfleet.dashboard.screens.{name}").page(lab)
    except BenchfleetError as error:
        st.error(escape(str(error)))
