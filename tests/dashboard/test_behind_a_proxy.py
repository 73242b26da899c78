"""The dashboard as a reverse proxy reaches it: the browser's origin is not the Host header."""

import http.client

from support import browser
from support.in_process import benchfleet

# Python runs this as the dashboard starts. It notes, and stops, any step off this machine.
GUARD = """
import sys

def guard(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host != "127.0.0.1":
            with open({log!r}, "a") as log:
                print(host, file=log)
            raise OSError("only loopback may be reached")

sys.addaudithook(guard)
open({log!r}, "a").close()
"""


def handshake(address, origin):
    """Return the status with which the dashboard answers a page's WebSocket."""
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)
    headers = {
        "Origin": origin,
        "Connection": "upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
    }
    connection.request("GET", "/_stcore/stream", headers=headers)
    status = connection.getresponse().status
    connection.close()
    return status


def test_it_admits_its_public_address_alone_and_contacts_nobody(tmp_path, monkeypatch):
    log = tmp_path / "contacted"
    (tmp_path / "sitecustomize.py").write_text(GUARD.format(log=str(log)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("BENCHFLEET_DASHBOARD", "https://lab.invalid:8443/bench/")
    with browser.dashboard(f"sqlite:///{tmp_path}/new.db") as (address, _):
        assert handshake(address, "https://lab.invalid:8443") == 101
        assert handshake(address, address) == 101
        assert handshake(address, "https://other.invalid") == 403
    assert log.read_text() == ""


def test_a_public_address_that_is_no_url_is_refused():
    assert "must be a URL" in benchfleet("dashboard", "--public-url", "https://", status=2).stderr
