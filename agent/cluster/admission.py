"""Checks before joining a cluster, so that each refusal has a plain cause. Runs in the launcher."""

import platform
import socket
import time
from contextlib import suppress
from typing import Any

import ray
from ray._common.usage.usage_lib import get_cluster_metadata
from ray._raylet import GcsClient
from ray.core.generated.gcs_pb2 import GcsNodeInfo
from ray.exceptions import AuthenticationError

from benchfleet.agent import VERSION
from benchfleet.agent.cluster.access import NAME_LABEL, VERSION_LABEL
from benchfleet.agent.errors import BadInput, BenchfleetError

_NAME_WAIT_SECONDS = 30  # The head takes about 15 s to notice that a node is gone.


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
        raise BenchfleetError(
            f"{head} does not answer as a Ray head: check the port, and that both ends or "
            "neither use --tls"
        ) from None
    labels = [node.labels for node in _live_nodes(client)] if name else []
    versions = [
        *(
            ("benchfleet", node_labels[VERSION_LABEL], VERSION)
            for node_labels in labels
            if VERSION_LABEL in node_labels
        ),
        ("Ray", metadata["ray_version"], ray.__version__),
        ("Python", _minor(metadata["python_version"]), _minor(platform.python_version())),
    ]
    for what, there, here in versions:
        if there != here:
            raise BadInput(
                f"the head at {head} has {what} {there}, and this machine has {here}: "
                "install the same"
            )
    if name:
        _wait_for_name(client, name)
    return client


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
    deadline = time.monotonic() + _NAME_WAIT_SECONDS
    while holders := _nodes_named(client, name):
        if _is_reachable(holders[0]) or time.monotonic() > deadline:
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
