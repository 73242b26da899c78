import pytest

from benchfleet.agent.node import NodeSettings
from support import serving
from support.in_process import RealNode
from support.simulation import SimulatedNode


@pytest.fixture
def api(database):
    """A server with a made-up node for the built-in suites, and a real one for projects."""
    builder = RealNode(NodeSettings("builder"))
    with serving.served(database, a=SimulatedNode(), builder=builder) as served:
        yield served


@pytest.fixture
def through(api, monkeypatch):
    """Return a function that makes the commands use the server, with a new token."""

    def use(*token):
        monkeypatch.setenv("BENCHFLEET_URL", api.address)
        monkeypatch.setenv("BENCHFLEET_TOKEN", api.token(*token))

    return use
