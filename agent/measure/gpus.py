"""Lists a node's GPUs. That takes a second, so the list is cached for a few minutes."""

import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.measure.worker_facts import save
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.gpu.names import SOFTWARE, Adapter

_DRIVER_SECONDS = 30  # A driver that takes longer counts as hung.
_CACHE_SECONDS = 600


def with_adapters(
    machine: Machine, node: NodeSettings, worker: Callable[[], Worker], *, fresh: bool
) -> Machine:
    """Add the machine's GPUs, or the reason for none: a bad driver must not stop CPU cases."""
    if "wgpu" not in machine.environment:
        return replace(machine, no_adapters="wgpu is not installed: install benchfleet[gpu]")
    key = hashlib.sha256(repr((node.name, node.python, machine.environment)).encode())
    saved = Path(node.cache, f"gpus-{key.hexdigest()[:12]}.json")
    reply = _list_adapters(worker, saved, fresh=fresh)
    if "error" in reply:
        return replace(machine, no_adapters=f"the GPUs cannot be listed: {reply['error']}")
    adapters = tuple(Adapter(**fields) for fields in reply["adapters"])
    environment = dict(machine.environment)
    for name, software in (("gpu driver", False), ("software adapter", True)):
        drivers = (adapter.driver for adapter in adapters if (adapter.kind == SOFTWARE) == software)
        if text := ", ".join(dict.fromkeys(drivers)):
            environment[name] = text
    return replace(machine, adapters=adapters, environment=environment)


def _list_adapters(worker: Callable[[], Worker], saved: Path, *, fresh: bool) -> dict[str, Any]:
    with suppress(OSError):
        if not fresh and 0 <= time.time() - saved.stat().st_mtime < _CACHE_SECONDS:
            return dict(json.loads(saved.read_text()))
    try:
        reply = worker().ask("adapters", _DRIVER_SECONDS)
    except Refused as error:
        reply = {"error": str(error)}
    save(reply, saved)
    return reply
