"""Checks before joining a cluster, so that each refusal has a plain cause. Runs in the launcher."""

import platform
import socket
import time
from contextlib import suppress
from typing import Any

import psutil
import ray
from ray._common.usage.usage_lib import get_cluster_metadata
from ray._raylet import GcsClient
from ray.core.generated.gcs_pb2 import GcsNodeInfo
from ray.exceptions import AuthenticationError

from benchfleet.agent import VERSION
from benchfleet.agent.cluster import ports
from benchfleet.agent.cluster.access import NAME_LABEL, VERSION_LABEL
from benchfleet.agent.errors import BadInput, BenchfleetError

_NAME_WAIT_SECONDS = 30  # The head takes about 15 s to notice that a node is gone.
_NAME_KEPT_SECONDS = 7  # It takes less where another node has come to answer on the same port.
_REACHED_SECONDS = 3  # The head connects to a new node at once.


def check_admission(head: str, name: str | None) -> Any:
    """Return a client of the head, or raise: BadInput is final, other errors may be temporary."""
    try:
        client = GcsClient(address=head)
        metadata = get_cluster_metadata(client)
    except AuthenticationError:
        raise BadInput(
            f"the head at {head} refused this token: copy the head's token file"
        ) from None
    except Exception:
        raise BenchfleetError(f"{head} does not answer as a Ray head: check the port") from None
    servers = [node for node in _live_nodes(client) if VERSION_LABEL in node.labels] if name else []
    versions = [
        *(("benchfleet", server.labels[VERSION_LABEL], VERSION) for server in servers),
        ("Ray", metadata["ray_version"], ray.__version__),
        ("Python", _minor(metadata["python_version"]), _minor(platform.python_version())),
    ]
    for what, there, here in versions:
        if there != here:
            raise BadInput(
                f"the head at {head} has {what} {there}, and this machine has {here}: "
                "install the same"
            )
    if servers and not any(map(_is_reachable, servers)):
        raise BenchfleetError(
            f"cannot reach the server's Ray at {servers[0].node_manager_address}: open its "
            f"{ports.block_of(servers[0].node_manager_port)} to this machine"
        )
    if name:
        _wait_for_name(client, name)
    return client


def check_reached(raylet: int, port: int) -> None:
    """Raise unless the head has connected to the new node, which it would otherwise soon drop."""
    deadline = time.monotonic() + _REACHED_SECONDS
    while time.monotonic() < deadline:
        for link in psutil.Process(raylet).net_connections("tcp"):
            is_from_here = link.raddr and link.raddr.ip == link.laddr.ip
            if link.raddr and link.laddr.port == port and not is_from_here:
                return
        time.sleep(0.1)
    raise BenchfleetError(f"the head cannot reach this machine: open its {ports.block_of(port)}")


def check_first_with_name(client: Any, name: str, own_id: str) -> None:
    """Raise if an earlier node has this name: two can pass `check_admission` at the same time."""
    holders = _nodes_named(client, name)
    first = min(holders, key=lambda node: (node.start_time_ms, node.node_id), default=None)
    if first and first.node_id.hex() != own_id:
        raise _name_taken(name, first)


def _name_taken(name: str, holder: Any) -> BadInput:
    return BadInput(
        f'a node named "{name}" has already joined, from {holder.node_manager_address}: '
        "give this one another with --name"
    )


def _wait_for_name(client: Any, name: str) -> None:
    """Wait until the name is free. Its holder may be this node, from before a crash."""
    started = time.monotonic()
    while holders := _nodes_named(client, name):
        patience = _NAME_KEPT_SECONDS if _is_reachable(holders[0]) else _NAME_WAIT_SECONDS
        if time.monotonic() > started + patience:
            raise _name_taken(name, holders[0])
        time.sleep(0.5)


def _nodes_named(client: Any, name: str) -> list[Any]:
    return [node for node in _live_nodes(client) if node.labels.get(NAME_LABEL) == name]


def _live_nodes(client: Any) -> list[Any]:
    return list(client.get_all_node_info(timeout=10, state_filter=GcsNodeInfo.ALIVE).values())


def _is_reachable(node: Any) -> bool:
    address = node.node_manager_address, node.node_manager_port
    with suppress(OSError), socket.create_connection(address, timeout=2):
        return True
    return False


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])
