"""`serve` waits for a database that is down, and for nothing that waiting cannot cure."""

import socket
import time
from unittest import mock

import pytest

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.store import waiting
from benchfleet.orchestrator.store.database import DatabaseUnavailable
from support import needs, postgres


@pytest.fixture(scope="module")
def server():
    if not postgres.programs():
        needs.lacking("the system package postgresql")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = postgres.Postgres("127.0.0.1", port=port, network_login="scram-sha-256")
    started.execute("ALTER ROLE postgres PASSWORD 'right'")
    yield started
    started.close()


@pytest.fixture
def pause(monkeypatch):
    """Return a stand-in for the pause between two tries. By default it fails the test."""
    clock = mock.Mock(wraps=time)
    clock.sleep.side_effect = AssertionError("it waited")
    monkeypatch.setattr(waiting, "time", clock)
    return clock.sleep


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgres:wrong@{address}/postgres", "password authentication failed"),
        ("postgres@{address}/postgres", "no password"),
        ("nobody:right@{address}/postgres", "password authentication failed"),
        ("postgres:right@{address}/missing", "does not exist"),
        ("postgres:right@{address}/postgres?sslmode=require", "SSL"),
    ],
)
def test_a_refusal_is_raised_at_once(server, pause, url, cause):
    with pytest.raises(DatabaseUnavailable, match=cause):
        waiting.open_when_up("postgresql://" + url.format(address=f"127.0.0.1:{server.port}"))


def test_a_wrong_address_is_raised_at_once(pause, monkeypatch, tmp_path):
    unknown = socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(side_effect=unknown))
    with pytest.raises(DatabaseUnavailable, match="resolve"):
        waiting.open_when_up("postgresql://postgres@mistyped.invalid/postgres")
    with pytest.raises(DatabaseUnavailable):
        waiting.open_when_up(f"sqlite:///{tmp_path}/no/such/folder.db")
    with pytest.raises(BadInput):
        waiting.open_when_up("not a URL")


def test_a_server_that_is_down_is_waited_for(server, pause):
    server.stop()
    pause.side_effect = lambda seconds: server.start() if pause.call_count == 2 else None
    url = f"postgresql://postgres:right@127.0.0.1:{server.port}/postgres"
    with waiting.open_when_up(url):
        assert pause.call_count == 2
