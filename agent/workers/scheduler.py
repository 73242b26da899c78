"""How long a process has waited for a CPU that other programs held. Only Linux tells."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from time import perf_counter

from .keeper import children

# A shorter sample seldom loses its CPU, and a system call before it would slow it.
_LEAST_WATCHED_SECONDS = 50e-6


def waited(process: int) -> float:
    """Return the seconds for which a process's main thread was ready to run, and did not."""
    with suppress(OSError), open(f"/proc/{process}/schedstat") as file:  # noqa: PTH123
        return int(file.read().split()[1]) / 1e9
    return 0


class Waits:
    """Takes the time that this thread waits for a CPU out of the samples of one case."""

    def __init__(self, is_alone: Callable[[], bool]) -> None:
        """`is_alone` says whether no work of the case's own can have held the CPU."""
        self._is_alone = is_alone
        self._shortest: dict[int, float] = {}  # Seconds, by the number of calls.

    def left_out_of(self, sample: Callable[[int], float], calls: int) -> float:
        if self._shortest.get(calls, 1) < _LEAST_WATCHED_SECONDS:
            return sample(calls)
        # The waits are counted within this span, so that too much is never taken off.
        start, before = perf_counter(), _waited_here()
        seconds = sample(calls)
        waits = _waited_here() - before
        busy = perf_counter() - start - waits
        self._shortest[calls] = min(seconds, self._shortest.get(calls, seconds))
        return busy if 0 < busy < seconds and self._is_alone() else seconds


def is_alone() -> bool:
    """Return whether this process has no other thread, and no child, that could take its CPU."""
    with suppress(OSError):
        return len(os.listdir("/proc/self/task")) == 1 and not children()  # noqa: PTH208
    return False


def _waited_here() -> float:
    try:
        return int(os.pread(_statistics(), 128, 0).split()[1]) / 1e9
    except (OSError, ValueError, IndexError):  # A case may have closed the descriptor.
        return 0


@cache
def _statistics() -> int:
    return os.open("/proc/thread-self/schedstat", os.O_RDONLY)
