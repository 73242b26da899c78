"""The login file, and the routes that talk to the provider."""

import re
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from joserfc import jwt
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.testclient import TestClient

from benchfleet.agent.errors import Forbidden
from benchfleet.dashboard import login_sessions
from benchfleet.dashboard.login_routes import LoginRoutes
from benchfleet.dashboard.login_sessions import NotLoggedIn, Sessions
from benchfleet.orchestrator.model.login import Login
from support import logins, needs
from support.browser import free_port
from support.in_process import benchfleet

HOME = "https://lab.invalid/"


@pytest.fixture(scope="module")
def provider():
    with logins.provider() as server:
        yield server.server_port


@pytest.fixture
def client(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # For the provider, on loopback.
    return client_of(logins.write_file(tmp_path, HOME, provider))


def client_of(file):
    pages = Mount("/", PlainTextResponse("from Streamlit"))
    server = Starlette(routes=[pages], middleware=[Middleware(LoginRoutes, Sessions(file))])
    return TestClient(server, base_url=HOME, follow_redirects=False)


def way_back(client, link, person=logins.VIEWER):
    """Begin a login, and return the address to which the provider sends the visitor back."""
    to_provider = client.get("/auth/login", params={"link": link}).headers["location"]
    return httpx2.post(to_provider, data={"sub": person}).headers["location"]


def landing(client, address):
    return client.get(address).headers["location"]


@pytest.mark.parametrize(
    "link",
    ["", "history?case=a%2Fb%3Dc&node=x&node=%C3%A9", "compare?" + "node=n&" * 900 + "cases="],
    ids=["home", "escaped", "long"],
)
def test_a_login_ends_at_the_link_that_was_opened(client, link):
    assert landing(client, way_back(client, link)) == HOME + link


@pytest.mark.parametrize(
    "link", ["https://other.invalid/", "//other.invalid", "\\other.invalid", "../other", "%2e%2e/"]
)
def test_a_link_out_of_the_dashboard_is_not_followed(client, link):
    assert landing(client, way_back(client, link)) == HOME


def test_downloads_need_a_login_which_a_logout_ends_at_the_provider_too(client):
    assert client.get("/media/file.csv").status_code == 403
    cookie = client.get(way_back(client, "")).headers["set-cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "Secure", "SameSite=lax"))
    assert client.get("/auth/logout").status_code == 405  # A mere link logs nobody out.
    assert client.get("/media/file.csv").text == "from Streamlit"
    query = parse_qs(urlsplit(client.post("/auth/logout").headers["location"]).query)
    assert query["post_logout_redirect_uri"] == [f"{HOME}oauth2callback"] and query["id_token_hint"]
    assert client.get("/media/file.csv").status_code == 403


def test_a_login_in_one_tab_serves_the_others(client):
    client.get(way_back(client, ""))
    assert landing(client, "/auth/login?link=runs") == f"{HOME}runs"


def test_a_login_that_another_browser_began_lets_nobody_in(client):
    address = way_back(client, "runs?run=2")
    client.cookies.clear()
    assert landing(client, address) == f"{HOME}runs?run=2&login_failed=expired"
    assert client.get("/media/file.csv").status_code == 403


def test_a_code_that_the_provider_rejects_fails_with_its_cause_in_the_log(client, caplog):
    address = way_back(client, "runs").replace("code=", "code=wrong")
    assert landing(client, address) == f"{HOME}runs?login_failed=provider"
    assert "invalid_grant" in caplog.text and logins.CLIENT_SECRET not in caplog.text
    assert client.get("/media/file.csv").status_code == 403


@pytest.mark.parametrize(
    ("wrong_claims", "cause"),
    [
        ({"iss": "https://other.invalid"}, "iss"),
        ({"aud": "another client", "azp": "dashboard"}, "aud"),
        ({"nonce": "of another login"}, "nonce"),
        ({"exp": 1}, "expired"),
    ],
)
def test_an_id_token_that_is_not_for_this_login_lets_nobody_in(
    client, monkeypatch, caplog, wrong_claims, cause
):
    decode = jwt.decode

    def decode_with_wrong_claims(*arguments, **keywords):
        token = decode(*arguments, **keywords)
        token.claims |= wrong_claims
        return token

    monkeypatch.setattr(jwt, "decode", decode_with_wrong_claims)
    assert landing(client, way_back(client, "runs")) == f"{HOME}runs?login_failed=provider"
    assert cause in caplog.text.partition("no valid ID token")[2]
    assert client.get("/media/file.csv").status_code == 403


def test_a_provider_that_is_away_fails_with_its_cause_in_the_log(tmp_path, caplog):
    client = client_of(logins.write_file(tmp_path, HOME, free_port()))
    assert landing(client, "/auth/login?link=runs") == f"{HOME}runs?login_failed=provider"
    assert "server_metadata_url" in caplog.text


def test_a_session_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(login_sessions, "LIFETIME_SECONDS", -1)
    sessions = Sessions(logins.write_file(tmp_path))
    with pytest.raises(NotLoggedIn):
        sessions.caller(sessions.start(logins.claims(logins.EDITOR), "token"))


def test_endless_logins_end_that_persons_oldest_sessions_and_nobody_elses(tmp_path):
    sessions, most = Sessions(logins.write_file(tmp_path)), login_sessions.MOST_PER_PERSON
    editor = sessions.start(logins.claims(logins.EDITOR), "token")
    keys = [sessions.start(logins.claims(logins.STRANGER), "token") for _ in range(most + 5)]
    assert [key for key in keys if sessions.find(key)] == keys[5:]
    assert sessions.find(editor)


def test_the_manuals_file_is_valid_once_it_has_its_secrets(tmp_path):
    manual = (needs.REPOSITORY / "docs/dashboard.md").read_text()
    (text,) = re.findall(r"```toml\n(\[auth\].*?)```", manual, re.DOTALL)
    (file := tmp_path / "login.toml").write_text(text.replace("…", "s" * 32))
    login = Login.read(file)
    assert login.caller(logins.claims("perf-lead@example.com")).scope == "admin"
    assert login.caller(logins.claims("anyone@example.com")).scope == "read"


def test_an_address_counts_only_if_the_provider_has_verified_it(tmp_path):
    login = Login.read(logins.write_file(tmp_path))
    claims = {"sub": "7", "email": "Editor@example.com"}
    assert login.caller(claims | {"email_verified": True}).scope == "admin"
    with pytest.raises(Forbidden, match="has not verified"):
        login.caller(claims)
    with pytest.raises(Forbidden):
        login.caller(claims | {"groups": "performers"})
    member = login.caller(claims | {"groups": ["perf"]})
    assert (member.name, member.scope) == ("user 7", "admin")


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("s" * 40, "hunter2", "auth.cookie_secret: string should have at least 32"),
        ('-client"', "-client", "line 6"),
        ("client_secret", "client_secrte", "auth.client_secret: field required"),
        ("[access]", 'client_kwargs = { scope = "groups" }\n[access]', "must include openid"),
        ("editors", "editor", "access.editor:"),
        ("group:perf", "groups:perf", "access.editors[1]: it must be an email address"),
        ("/oauth2callback", "/callback", "followed by /oauth2callback"),
        ("127.0.0.1:2", "127.0.0.1:port", "auth.server_metadata_url"),
        ("/bench/", "/", 'must be "https://lab.invalid/bench/oauth2callback"'),
    ],
)
def test_a_bad_login_file_is_refused_at_the_start(tmp_path, monkeypatch, right, wrong, cause):
    monkeypatch.setattr("os.execv", lambda *_: pytest.fail("the dashboard started"))
    file = logins.write_file(tmp_path, f"{HOME}bench/")
    file.write_text(file.read_text().replace(right, wrong))
    options = "--login", file, "--public-url", f"{HOME}bench", "--port", free_port()
    said = " ".join(benchfleet("dashboard", *options, status=2).stderr.split())
    assert "login.toml" in said and cause in said and "hunter2" not in said
