"""What a visitor sees of the login: the page that asks for it, and their name on other pages."""

from html import escape as escape_html
from urllib.parse import urlencode

import streamlit as st

from benchfleet.agent.errors import BenchfleetError
from benchfleet.dashboard import controls, visitors
from benchfleet.dashboard.login_addresses import FAILURE, LINK, LOG_IN, LOG_OUT, Failure
from benchfleet.dashboard.login_sessions import NotLoggedIn
from benchfleet.dashboard.text import escape
from benchfleet.orchestrator.model.access import Scope

_WATCH_SECONDS = 5  # An idle page is cleared this soon after its visitor has lost access.
_FAILURES: dict[str, str] = {
    Failure.REFUSED: "The login was refused or cancelled at the provider.",
    Failure.EXPIRED: "That login has expired, or was begun in another tab or browser. Try again.",
    Failure.PROVIDER: (
        "The login failed, since the provider is away or does not accept this dashboard. "
        "Whoever runs the dashboard will find the cause in its log."
    ),
}
_STYLE = """
form.login button { font: inherit; cursor: pointer; border: 0; border-radius: 0.5rem;
  padding: 0.5rem 1rem; background: #0072B2; color: white }
form.logged-in { text-align: right; font-size: 14px; overflow-wrap: anywhere }
form.logged-in button { font: inherit; cursor: pointer; border: 0; background: none;
  color: inherit; padding: 0.25rem 0 0.25rem 0.75rem; text-decoration: underline #8888 }
"""


def admit(person: visitors.Person, page: str) -> bool:
    """Return whether a person may see a page. Show their name, or else why they may not."""
    home = person.sessions.provider.home
    _watch_rights()
    try:
        caller = person.caller()
    except NotLoggedIn:
        _ask_to_log_in(home, page)
        return False
    except BenchfleetError as error:
        st.title("benchfleet")
        st.error(escape(str(error)))
        _form("login", "post", home + LOG_OUT, "<button>Log out</button>")
        return False
    if FAILURE in st.query_params:  # The Back button leads through a login that is used up.
        del st.query_params[FAILURE]
    who = f"{caller.name}, {'viewer' if caller.scope == Scope.READ else 'editor'}"
    _form("logged-in", "post", home + LOG_OUT, f"{escape_html(who)}<button>Log out</button>")
    return True


@visitors.refreshing(_WATCH_SECONDS)
def _watch_rights() -> None:
    """Draw nothing. Its wrapper redraws the whole page when the visitor's rights change."""


def _ask_to_log_in(home: str, page: str) -> None:
    st.title("benchfleet")
    parameters = controls.parameters()
    if failure := _FAILURES.get(parameters.pop(FAILURE, [""])[0]):
        st.error(failure)
    st.text("Log in to see this page.")
    link = f"{page}?{urlencode(parameters, doseq=True)}".removesuffix("?")
    field = f'<input type="hidden" name="{LINK}" value="{escape_html(link)}">'
    _form("login", "get", home + LOG_IN, f"{field}<button>Log in</button>")


def _form(style: str, method: str, address: str, content: str) -> None:
    """Draw a plain HTML form, since Streamlit's buttons cannot take the tab to another address."""
    opening = f'<form class="{style}" method="{method}" action="{escape_html(address)}">'
    st.html(f"<style>{_STYLE}</style>{opening}{content}</form>")
