"""The login, with a real browser and a local OpenID Connect provider."""

import shutil

import oidc_provider_mock
import pytest
from playwright.sync_api import expect

from benchfleet.agent.errors import BadInput, Forbidden
from benchfleet.orchestrator.model.login import Login
from support.browser import chromium, dashboard, drawn, free_port
from support.in_process import as_json

FILE = """
[auth]
redirect_uri = "http://127.0.0.1:{port}/oauth2callback"
cookie_secret = "{secret}"
client_id = "dashboard"
client_secret = "of the test"
server_metadata_url = "http://127.0.0.1:{provider}/.well-known/openid-configuration"

[access]
viewers = ["*@Example.com"]
editors = ["editor@example.com", "group:perf"]
"""
PEOPLE = ("editor@example.com", "viewer@example.com", "editor@example.com.invalid")


def login_file(folder, port=1, provider=2, secret="s" * 40):
    (path := folder / "login.toml").write_text(FILE.format_map(locals()))
    return path


def test_viewers_read_editors_write_and_strangers_see_nothing(fleet_file, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # For the provider, on loopback.
    url, port = f"sqlite:///{shutil.copy(fleet_file, tmp_path)}", free_port()
    users = [
        oidc_provider_mock.User(sub=name, claims={"email": name, "email_verified": True})
        for name in PEOPLE
    ]
    with (
        oidc_provider_mock.run_server_in_thread(user_claims=users) as provider,
        chromium() as browser,
    ):
        file = login_file(tmp_path, port, provider.server_port)
        with dashboard(url, port=port, options=["--login", file]) as (address, _):

            def visit_as(name):
                tab = browser.new_context().new_page()
                tab.set_default_timeout(90_000)
                tab.goto(f"{address}/regressions?alert=1")
                assert "node-" not in drawn(tab).inner_text("body")
                tab.get_by_role("button", name="Log in").click()
                tab.get_by_role("button", name=name, exact=True).click()
                tab.get_by_role("button", name="Log out").wait_for()
                tab.goto(f"{address}/regressions?alert=1")
                return drawn(tab)

            editor, viewer, stranger = map(visit_as, PEOPLE)
            assert "is no viewer or editor" in (text := stranger.inner_text("body"))
            assert "node-" not in text
            editor.get_by_placeholder("A note, if you like").fill("Known")
            editor.get_by_role("button", name="Acknowledge").click()
            expect(editor.get_by_text("by editor@example.com: Known")).to_be_visible(timeout=90_000)
            expect(viewer.get_by_text("only editors can make changes")).to_be_visible(
                timeout=90_000
            )
            assert not viewer.get_by_role("button", name="Acknowledge").count()
            for page in ("", "compare", "machine", "history", "runs"):
                viewer.goto(f"{address}/{page}")
                assert not drawn(viewer).locator("[data-testid=stException]").count()
    (note,) = as_json("alerts", "show", 1, "--db", url)["notes"]
    assert (note["author"], note["text"]) == ("editor@example.com", "Known")
    (action,) = as_json("audit", "--db", url)
    assert (action["actor"], action["summary"]) == ("editor@example.com", "acknowledged alert 1")


def test_an_address_counts_only_if_the_provider_has_verified_it(tmp_path):
    login, claims = Login.read(login_file(tmp_path)), {"sub": "7", "email": "Editor@example.com"}
    assert login.caller(claims | {"email_verified": True}).scope == "admin"
    with pytest.raises(Forbidden, match="has not verified"):
        login.caller(claims)
    with pytest.raises(Forbidden):
        login.caller(claims | {"groups": "performers"})
    member = login.caller(claims | {"groups": ["perf"]})
    assert (member.name, member.scope) == ("user 7", "admin")


def test_a_weak_cookie_secret_is_refused_and_not_shown(tmp_path):
    with pytest.raises(BadInput, match=r"auth\.cookie_secret: .* 32") as refusal:
        Login.read(login_file(tmp_path, secret="hunter2"))
    assert "hunter2" not in str(refusal.value)
