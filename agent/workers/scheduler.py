"""How long a process has waited for a CPU that other programs held. Only Linux tells."""

from __future__ import annotations

import os
from contextlib import suppress

from .keeper import children


def waited(process: int) -> float:
    """Return the seconds for which a process's main thread was ready to run, and did not."""
    with suppress(OSError), open(f"/proc/{process}/schedstat") as file:  # noqa: PTH123
        return int(file.read().split()[1]) / 1e9
    return 0


def is_alone() -> bool:
    """Return whether this process has no other thread, and no child, that could take its CPU."""
    with suppress(OSError):
        return len(os.listdir("/proc/self/task")) == 1 and not children()  # noqa: PTH208
    return False
