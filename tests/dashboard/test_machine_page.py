import os
import socket
import subprocess
from contextlib import suppress
from importlib import resources

import pytest
from playwright.sync_api import expect, sync_playwright
from streamlit.testing.v1 import AppTest

from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.records import Request
from benchfleet.orchestrator.store.database import Database
from support import needs
from support.commands import BENCHFLEET, benchfleet, wait_until
from support.simulation import SimulatedCluster, SimulatedNode, finish, machine, steps, submit

QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
]


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", f"sqlite:///{tmp_path}/page.db")
    return os.environ["BENCHFLEET_DB"]


def fill(url, **fleet):
    with Database(url) as database:
        coordinator = Coordinator(database, SimulatedCluster(**fleet))
        steps(coordinator, 2)
        finish(database, coordinator, submit(database, Request()))


def page():
    app = AppTest.from_file(
        str(resources.files("benchfleet.dashboard") / "app.py"), default_timeout=60
    ).run()
    assert not app.exception
    return app


def test_an_empty_page_says_which_command_fills_it(url):
    assert "benchfleet run" in page().info[0].value


def test_an_unreachable_database_gives_a_message(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHFLEET_DB", f"postgresql://me@/x?host={tmp_path}")
    assert "cannot use the database" in page().error[0].value


def test_the_page_shows_the_chosen_nodes_results(url):
    fill(url, a=SimulatedNode(), b=SimulatedNode(seconds=2e-6))
    app = page()
    assert set(app.dataframe[0].value["value"]) == {"1.00 µs"}
    app.selectbox[0].select("b").run()
    assert set(app.dataframe[0].value["value"]) == {"2.00 µs"}


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"127.0.0.1:{port}" in benchfleet("dashboard", "--port", port, status=2).stderr


def test_a_browser_sees_the_curve_and_asks_only_the_dashboard(url):
    chromium = needs.program("chromium", "chromium")
    fill(url, a=SimulatedNode(machine("<b>x</b> *y*")))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([BENCHFLEET, "dashboard", "--no-browser", "--port", str(port)]) as server:
        try:
            wait_until(listening)
            with sync_playwright() as playwright:
                tab = playwright.chromium.launch(
                    executable_path=chromium, args=QUIET_BROWSER
                ).new_page()
                asked = []
                tab.on("request", lambda request: asked.append(request.url))
                tab.goto(f"http://127.0.0.1:{port}")
                expect(tab.get_by_text("<b>x</b> *y*")).to_be_visible(timeout=90_000)
                expect(tab.get_by_text("GB/s (higher is better)")).to_be_attached(timeout=90_000)
        finally:
            server.terminate()
    assert [it for it in asked if it.startswith("http") and f"//127.0.0.1:{port}" not in it] == []
