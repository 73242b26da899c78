"""The ports on which Ray listens, apart from the head's. Each Ray node on a host has a block.

The block's last port is for `check`, which times the links between nodes.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from benchfleet.agent.errors import BenchfleetError

FIRST, LAST, BLOCK = 6400, 6599, 20
_LINK_VARIABLE = "BENCHFLEET_LINK_ADDRESS"
_OF_DAEMONS = (
    "node_manager_port",
    "object_manager_port",
    "runtime_env_agent_port",
    "metrics_agent_port",
    "metrics_export_port",
    "dashboard_agent_listen_port",
)


def block_of(port: int) -> str:
    first = port - (port - FIRST) % BLOCK
    return f"TCP ports {first} to {first + BLOCK - 1}"


@contextmanager
def claimed(host: str, head_port: int) -> Iterator[dict[str, int]]:
    """Yield Ray's parameters for the first free block, which no other node takes meanwhile."""
    for first in range(FIRST, LAST, BLOCK):
        # The claim is on the UDP port of the same number, and ends with this process.
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            if not first <= head_port < first + BLOCK and _is_free(claim, host, first):
                ports = {name: first + place for place, name in enumerate(_OF_DAEMONS)}
                ports["min_worker_port"] = first + len(_OF_DAEMONS)
                os.environ[_LINK_VARIABLE] = f"{host} {first + BLOCK - 1}"  # Tasks inherit it.
                yield ports | {"max_worker_port": first + BLOCK - 2}
                return
    raise BenchfleetError(f"no block of {BLOCK} ports from {FIRST} to {LAST} is free")


def for_links() -> tuple[str, int] | None:
    """Return where this task can listen for another node; None outside a networked fleet."""
    host, _, port = os.environ.get(_LINK_VARIABLE, "").partition(" ")
    return (host, int(port)) if port else None


def _is_free(claim: socket.socket, host: str, first: int) -> bool:
    with suppress(OSError):
        claim.bind(("127.0.0.1", first))
        for port in range(first, first + len(_OF_DAEMONS)):  # Workers pass over those in use.
            socket.create_server((host, port)).close()
        return True
    return False
