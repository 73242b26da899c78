"""A real browser, behind a real nginx with the manual's block, and a local login provider."""

import shutil

import pytest
from playwright.sync_api import expect

from support import logins, nginx
from support.browser import chromium, dashboard, downloaded, drawn, free_port
from support.in_process import as_json

ALERT = "regressions?alert=1"


@pytest.fixture
def database(fleet_file, tmp_path):
    return f"sqlite:///{shutil.copy(fleet_file, tmp_path)}"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def profile(browser):
    """A browser's tabs and cookies."""
    with browser.new_context() as context:
        context.set_default_timeout(90_000)
        yield context


def opened(profile, address):
    (tab := profile.new_page()).goto(address)
    return drawn(tab)


def button(tab, name):
    return tab.get_by_role("button", name=name, exact=True)


def log_in(tab, name):
    button(tab, "Log in").click()
    button(tab, name).click()
    button(tab, "Log out").wait_for()


def expect_no_data(tab, message):
    expect(tab.get_by_text(message)).to_be_visible()
    expect(tab.locator("body")).not_to_contain_text("node-")
    expect(tab.get_by_test_id("stException")).to_have_count(0)


def test_a_proxy_that_nobody_declared_makes_it_read_only(database, profile, tmp_path):
    with dashboard(database) as (address, _):
        block = nginx.manuals_block(address)
        with nginx.serving(tmp_path, free_port(), block) as proxy:
            tab = opened(profile, f"{proxy}/bench/regressions/?alert=1")
            assert tab.url == f"{proxy}/bench/{ALERT}"  # The slash is dropped, and not the path.
            expect(tab.get_by_text("This dashboard is read-only")).to_be_visible()
            expect(button(tab, "Dismiss")).to_have_count(0)
        tab.goto(f"{address}/{ALERT}")
        button(tab, "Dismiss").click()
        expect(button(tab, "Dismiss")).to_be_disabled()
    assert as_json("alerts", "show", 1, "--db", database)["state"] == "dismissed"


@pytest.mark.full
@pytest.mark.parametrize("allowed", [False, True])
@pytest.mark.parametrize(
    "headers",
    [
        "",
        "proxy_set_header Host $http_host;",
        "proxy_set_header Host $host; proxy_set_header X-Forwarded-For $remote_addr;",
    ],
)
def test_only_allow_writes_lets_a_proxys_visitors_act(
    database, profile, tmp_path, headers, allowed
):
    with dashboard(database, options=["--allow-writes"] * allowed) as (address, _):
        block = nginx.manuals_block(address).replace("}", f"{headers} }}")
        with nginx.serving(tmp_path, free_port(), block) as proxy:
            tab = opened(profile, f"{proxy}/bench/{ALERT}")
            expect(button(tab, "Dismiss")).to_have_count(int(allowed))
            expect(tab.get_by_text("This dashboard is read-only")).to_have_count(int(not allowed))


def test_a_login_under_a_path_from_the_first_link_to_the_logout(
    database, profile, tmp_path, monkeypatch
):
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")  # For the provider, on loopback.
    home = f"http://127.0.0.1:{(port := free_port())}/bench/"
    with logins.provider() as provider:
        file = logins.write_file(tmp_path, home, provider.server_port)
        with (
            dashboard(database, options=["--login", file, "--public-url", home]) as (address, _),
            nginx.serving(tmp_path, port, nginx.manuals_block(address)),
        ):
            tab = opened(profile, home + ALERT)
            expect_no_data(tab, "Log in to see this page")
            button(tab, "Log in").click()
            button(tab, "Deny").click()
            expect_no_data(tab, "The login was refused")

            log_in(tab, logins.EDITOR)
            assert tab.url == home + ALERT
            tab.get_by_placeholder("A note, if you like").fill("Known")
            button(tab, "Acknowledge").click()
            expect(tab.get_by_text(f"by {logins.EDITOR}: Known")).to_be_visible()

            other_tab = opened(profile, f"{home}regressions?state=all")
            with other_tab.expect_download() as download:
                assert "node-" in downloaded(other_tab, "CSV")
            assert profile.request.get(download.value.url).status == 200

            # Nobody touches the tab, and yet it follows the file.
            logins.write_file(tmp_path, home, provider.server_port, viewers=(), editors=["a@b.c"])
            assert profile.request.get(download.value.url).status == 403
            expect_no_data(tab, "is no viewer or editor")
            logins.write_file(tmp_path, home, provider.server_port, editors=())
            expect(tab.get_by_text("only editors can make changes")).to_be_visible()

            button(other_tab, "Log out").click()
            button(other_tab, "End session").click()
            expect_no_data(other_tab, "Log in to see this page")
            assert other_tab.url == home
            expect_no_data(tab, "Log in to see this page")
    (action,) = as_json("audit", "--db", database)
    assert (action["actor"], action["summary"]) == (logins.EDITOR, "acknowledged alert 1")
