"""Who may see and do what, on pages that were drawn before their rights changed."""

import shutil
from types import SimpleNamespace

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from benchfleet.agent.errors import Forbidden
from benchfleet.dashboard import visitors
from benchfleet.dashboard.frame import PAGES
from benchfleet.dashboard.login_sessions import sessions
from benchfleet.dashboard.proxies import is_direct
from benchfleet.orchestrator.model import login
from benchfleet.orchestrator.model.dashboard import WRITABLE_AT
from benchfleet.orchestrator.services import Lab
from support import logins
from support.in_process import as_json

LOCAL = "http://127.0.0.1:8501"
DIRECT = {"Host": "127.0.0.1:8501", "Origin": LOCAL, "Connection": "Upgrade"}


@pytest.fixture
def request_context(fleet_file, tmp_path, monkeypatch):
    """Stands in for the headers and cookies of the browser's WebSocket."""
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{shutil.copy(fleet_file, tmp_path)}")
    context = SimpleNamespace(headers=dict(DIRECT), cookies={})
    for name in vars(context):
        monkeypatch.setattr(type(st.context), name, getattr(context, name))
    yield context
    st.cache_resource.clear()


@pytest.fixture
def editor(request_context, tmp_path, monkeypatch):
    """The key of the session of an editor who has logged in."""
    monkeypatch.setenv(login.VARIABLE, str(logins.write_file(tmp_path, f"{LOCAL}/")))
    key = sessions().start(logins.claims(logins.EDITOR), "token")
    request_context.cookies[sessions().cookie] = key
    return key


def page(name, **query):
    script = f"from benchfleet.dashboard import frame; frame.draw({name!r})"
    app = AppTest.from_string(script, default_timeout=120)
    app.query_params.update(query)
    assert not app.run().exception
    return app


def press(app, label):
    assert (
        not next(button for button in app.button if button.label == label).click().run().exception
    )


def words(app):
    kinds = ("title", "subheader", "markdown", "caption", "text", "error", "html")
    return "\n".join(element.proto.body for kind in kinds for element in app.get(kind))


# Each takes an editor's rights away, and has the words that their page then shows.
LOSSES = {
    "only editors": lambda folder, key: logins.write_file(folder, editors=()),
    "no viewer or editor": lambda folder, key: logins.write_file(
        folder, viewers=["a@b"], editors=()
    ),
    "not logged in": lambda folder, key: sessions().end(key),
    "login file has a fault": lambda folder, key: (folder / "login.toml").unlink(),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_button_that_was_drawn_for_an_editor_checks_again(editor, tmp_path, monkeypatch, loss):
    monkeypatch.setattr(
        "benchfleet.orchestrator.services.runs.Runs.start", lambda *_: pytest.fail("it started")
    )
    before = as_json("alerts", "show", 1)
    alert, form = page("regressions", alert="1"), page("runs", show="new run")
    LOSSES[loss](tmp_path, editor)
    for app, label in ((alert, "Dismiss"), (form, "Start now")):
        press(app, label)
        assert app.error[-1].value.startswith("Nothing was changed") and loss in app.error[-1].value
    assert ("node" in words(alert)) == (loss == "only editors")
    assert as_json("alerts", "show", 1) == before and as_json("audit") == []


def test_the_lab_that_a_fragment_or_a_download_kept_checks_again(editor, tmp_path):
    with Lab() as whole:
        lab = visitors.current().view_of(whole)
        update = lab.alerts.update
        logins.write_file(tmp_path, editors=())
        with pytest.raises(Forbidden):
            update(1, "dismissed", None)
        assert lab.nodes.every()
        sessions().end(editor)
        with pytest.raises(Forbidden):
            lab.nodes.every()


def test_a_file_that_breaks_closes_the_dashboard_until_it_is_mended(editor, tmp_path, caplog):
    file = tmp_path / "login.toml"
    file.write_text(f"{file.read_text()}{logins.CLIENT_SECRET} = 1\n")
    shown = words(page("regressions"))
    assert "login file has a fault" in shown
    assert not any(word in shown for word in ("hunter2", "login.toml", "node-"))
    assert caplog.text.count("login.toml: at access.") == 1
    logins.write_file(tmp_path)
    assert "Alert 1" in words(page("regressions", alert="1"))


def test_a_page_on_another_port_cannot_use_the_login(editor, request_context):
    request_context.headers["Origin"] = "http://127.0.0.1:9000"
    assert "Log in to see" in words(page("fleet"))


def test_a_viewer_can_open_every_page(editor, tmp_path):
    logins.write_file(tmp_path, editors=())
    for name in PAGES:
        shown = words(page(name))
        assert f"{logins.EDITOR}, viewer" in shown and "has the scope" not in shown


def test_a_request_whose_headers_are_gone_changes_nothing(request_context, monkeypatch):
    monkeypatch.setenv(WRITABLE_AT, LOCAL)
    app = page("regressions", alert="1")
    request_context.headers.clear()  # As when the connection has closed behind the click.
    press(app, "Dismiss")
    assert "Nothing was changed" in words(app)
    assert as_json("alerts", "show", 1)["state"] != "dismissed"


@pytest.mark.parametrize(
    ("headers", "direct"),
    [
        ({}, True),
        ({"Connection": "keep-alive, Upgrade"}, True),
        ({"Host": "localhost:8501", "Origin": "http://localhost:8501"}, True),
        ({"Origin": "http://127.0.0.1:8080"}, False),
        ({"Host": "127.0.0.1:8080", "Origin": "http://127.0.0.1:8080"}, False),
        ({"Host": "lab.invalid:8501", "Origin": "http://lab.invalid:8501"}, False),
        ({"Connection": "upgrade"}, False),
        *(({name: "x"}, False) for name in ("Forwarded", "Via", "X-Forwarded-For", "X-Real-Ip")),
    ],
)
def test_any_trace_of_a_proxy_counts(headers, direct):
    assert is_direct(DIRECT | headers, LOCAL) == direct
