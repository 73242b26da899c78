"""The settings by which a benchmark changes how its calls are timed."""

from __future__ import annotations

import gc
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

# Every process of every case warms up anew, so no setting gets more than asv's defaults.
_MOST_WARM_UP_SECONDS = 0.1 if sys.implementation.name == "cpython" else 1.0
_TICKS_IN_A_SAMPLE = 10  # As pytest-benchmark has it.
_LONGEST_TICK_SECONDS = 0.02


class Timing(NamedTuple):
    clock: Callable[[], float] = time.perf_counter
    collects_garbage: bool = True
    warm_up_calls: float = 0
    warm_up_seconds: float = math.inf

    @property
    def by_wall_clock(self) -> bool:
        return self.clock in (time.perf_counter, time.monotonic, time.time)

    def least_sample_seconds(self) -> float:
        """Return how long a sample must last for the clock to resolve it."""
        start, first = time.perf_counter(), self.clock()
        while time.perf_counter() - start < _LONGEST_TICK_SECONDS:
            if (second := self.clock()) != first:
                return _TICKS_IN_A_SAMPLE * min(second - first, _LONGEST_TICK_SECONDS)
        return 0  # It stands still while no benchmark runs.

    def warm_up(self, make_call: Callable[[], object]) -> None:
        calls, end = 0, time.perf_counter() + min(self.warm_up_seconds, _MOST_WARM_UP_SECONDS)
        while calls < self.warm_up_calls and time.perf_counter() < end:
            make_call()
            calls += 1


PLAIN = Timing()


@contextmanager
def garbage_collection(*, allowed: bool) -> Iterator[None]:
    """Hold off the collector, unless it is allowed."""
    paused = gc.isenabled() and not allowed
    if paused:
        gc.disable()
    try:
        yield
    finally:
        if paused:
            gc.enable()
