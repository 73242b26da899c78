"""A node's GPUs. Listing them takes a second, so a list serves for a few minutes."""

import hashlib
import json
import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.gpu.names import SOFTWARE, Adapter

_DRIVER_SECONDS, _KEPT_SECONDS = 30, 600


def with_adapters(machine: Machine, node: NodeSettings, worker: Worker, *, fresh: bool) -> Machine:
    """A driver that crashes or hangs must not keep the CPU from being measured."""
    if "wgpu" not in machine.environment:
        return replace(machine, no_adapters="wgpu is not installed: install benchfleet[gpu]")
    asker = hashlib.sha256(repr((node.name, node.python, machine.environment)).encode())
    reply = _listed(worker, Path(node.cache, f"gpus-{asker.hexdigest()[:12]}.json"), fresh=fresh)
    if "error" in reply:
        return replace(machine, no_adapters=f"the GPUs cannot be listed: {reply['error']}")
    found = tuple(Adapter(**it) for it in reply["adapters"])
    drivers = {
        name: ", ".join(dict.fromkeys(it.driver for it in found if (it.kind == SOFTWARE) == soft))
        for name, soft in (("gpu driver", False), ("software adapter", True))
    }
    known = {name: it for name, it in drivers.items() if it}
    return replace(machine, adapters=found, environment=machine.environment | known)


def _listed(worker: Worker, saved: Path, *, fresh: bool) -> dict[str, Any]:
    with suppress(OSError):
        if not fresh and 0 <= time.time() - saved.stat().st_mtime < _KEPT_SECONDS:
            return dict(json.loads(saved.read_text()))
    try:
        reply = worker.ask("adapters", _DRIVER_SECONDS)
    except Refused as error:
        reply = {"error": str(error)}
    with suppress(OSError):
        (draft := saved.with_suffix(f".{os.getpid()}")).write_text(json.dumps(reply))
        draft.replace(saved)
    return reply
