"""The real dashboard, and a real browser that can reach nothing else."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress

from playwright.sync_api import expect, sync_playwright

from support import needs
from support.commands import BENCHFLEET, wait_until

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
]
LAPTOP = {"width": 1366, "height": 768}
PHONE = {"width": 390, "height": 844}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def dashboard(url, command=BENCHFLEET, *, port=None, options=()):
    """Yields its address and its process."""
    port = port or free_port()

    def listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    arguments = [command, "dashboard", "--no-browser", "--port", str(port), *options]
    with subprocess.Popen(arguments, env=os.environ | {"BENCHFLEET_DB": url}) as server:
        try:
            wait_until(listening)
            yield f"http://127.0.0.1:{port}", server
        finally:
            server.terminate()


@contextmanager
def chromium():
    program = needs.program("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


def drawn(tab):
    """Wait until the page's script has ended."""
    tab.locator("h1, [data-testid=stAlert]").first.wait_for(timeout=90_000)
    tab.locator("[data-test-script-state=notRunning]").wait_for(timeout=90_000)
    return tab


def choose(tab, label, option):
    box = tab.get_by_test_id("stSelectbox").filter(has=tab.get_by_text(label, exact=True))
    box.scroll_into_view_if_needed()
    tab.wait_for_timeout(200)  # A list closes if the page scrolls after it has opened.
    box.get_by_role("combobox").click()
    tab.get_by_role("option", name=option, exact=True).click()


def click_dot(dot, effect):
    """Click until it shows: a chart that is still being drawn may lose a click."""
    for _ in range(5):
        dot.click(force=True)
        with suppress(AssertionError):
            return expect(effect).to_be_visible(timeout=12_000)
    return expect(effect).to_be_visible()


def downloaded(tab, name):
    with tab.expect_download() as waiting:
        tab.get_by_role("button", name=name).last.click()
    return waiting.value.path().read_text("utf-8-sig")
