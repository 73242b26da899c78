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

_FORGETTING = 30  # Seconds, in which the head notices that a node is gone.


def check_admission(head: str, name: str | None) -> Any:
    """Returns a client of the head. BadInput is final; any other error may pass."""
    try:
        client = GcsClient(address=head)
        theirs = get_cluster_metadata(client)
    except AuthenticationError:
        raise BadInput(
            f"the head at {head} refused this token: copy the head's token file"
        ) from None
    except Exception:
        raise BenchfleetError(
            f"{head} does not answer as a Ray head: check the port, and that both ends or "
            "neither use --tls"
        ) from None
    pairs = [
        ("Ray", theirs["ray_version"], ray.__version__),
        ("Python", _minor(theirs["python_version"]), _minor(platform.python_version())),
    ]
    if name:
        versions = {
            node.labels[VERSION_LABEL] for node in _alive(client) if VERSION_LABEL in node.labels
        }
        pairs[:0] = [("benchfleet", it, VERSION) for it in versions]
    for what, there, here in pairs:
        if there != here:
            raise BadInput(
                f"the head at {head} has {what} {there}, and this machine has {here}: "
                "install the same"
            )
    if name:
        _wait_for_name(client, name)
    return client


def check_first(client: Any, name: str, own_id: str) -> None:
    """Two nodes of one name can pass the first check together; then the later one leaves."""
    holders = (it for it in _alive(client) if it.labels.get(NAME_LABEL) == name)
    first = min(holders, key=lambda it: (it.start_time_ms, it.node_id), default=None)
    if first and first.node_id.hex() != own_id:
        raise _taken(name, first)


def _taken(name: str, holder: Any) -> BadInput:
    return BadInput(
        f'a node named "{name}" has already joined, from {holder.node_manager_address}: '
        "give this one another with --name"
    )


def _wait_for_name(client: Any, name: str) -> None:
    """The node of that name may be this one, from before a crash."""
    deadline = time.monotonic() + _FORGETTING
    while holder := next((it for it in _alive(client) if it.labels.get(NAME_LABEL) == name), None):
        if _answers(holder) or time.monotonic() > deadline:
            raise _taken(name, holder)
        time.sleep(0.5)


def _alive(client: Any) -> list[Any]:
    return list(client.get_all_node_info(timeout=10, state_filter=GcsNodeInfo.ALIVE).values())


def _answers(node: Any) -> bool:
    address = node.node_manager_address, node.node_manager_port
    with suppress(OSError), socket.create_connection(address, timeout=2):
        return True
    return False


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])
