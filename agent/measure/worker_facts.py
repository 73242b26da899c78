"""What a node's worker says of its interpreter, its libraries and the kernels.

Asking takes a third of a second, and every round needs the answer. So the answer is saved with
the state of each file that it came from, and serves until one of those changes.
"""

import hashlib
import json
import os
import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchfleet.agent.node import NodeSettings
from benchfleet.agent.workers.built_in import state_of

Facts = dict[str, Any]


def worker_facts(
    node: NodeSettings, environment: Mapping[str, str], probe: Callable[[], Facts]
) -> Facts:
    """Return what `probe` would: the reply of a worker that is started with that environment."""
    saved = Path(node.cache, f"worker-{_digest((node.python, node.source))}.json")
    variables = _digest(sorted(environment.items()))
    with suppress(OSError, ValueError):
        facts: Facts = json.loads(saved.read_text())
        unchanged = (state_of(path) == state for path, state in facts["files"].items())
        if facts["variables"] == variables and all(unchanged):
            return facts
    facts = probe() | {"variables": variables}
    # A wrapper or an emulator may start another interpreter next time, with no file changed.
    if facts["executable"] == node.python and facts["machine"] == platform.machine():
        save(facts, saved)
    return facts


def save(facts: Facts, file: Path) -> None:
    """Write a file of the cache whole, or not at all."""
    with suppress(OSError):
        (draft := file.with_suffix(f".{os.getpid()}")).write_text(json.dumps(facts))
        draft.replace(file)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
