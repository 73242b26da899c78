"""Samples the main thread's Python stack from inside its process, which needs no privilege.

It also tells time on a CPU from time asleep, and leaves out what other programs took.
"""

from __future__ import annotations

import os
import random
import signal
import time
from collections import defaultdict
from types import FrameType
from typing import Any

from . import scheduler
from .probes import Probe

_MEAN_INTERVAL = 0.0004  # Seconds.
_FIRST_INSTRUCTIONS = 4  # Bytes of bytecode, within which a function has only just been entered.


def _spent() -> tuple[float, float]:
    """Return two clocks: this thread's seconds on a CPU, and its seconds asleep."""
    while True:
        waited = scheduler.waited(os.getpid())
        running, now = time.thread_time(), time.perf_counter()
        if scheduler.waited(os.getpid()) == waited:  # Else it lost the CPU between the readings.
            return running, now - running - waited


class TimeSplit(Probe):
    """`take` returns the seconds on a CPU and the seconds asleep, of each run of timed calls."""

    def __init__(self) -> None:
        self._runs: list[tuple[float, float]] = []

    def __enter__(self) -> None:
        self._start = _spent()

    def __exit__(self, *_: object) -> None:
        running, asleep = _spent()
        self._runs.append((running - self._start[0], asleep - self._start[1]))

    def take(self) -> list[tuple[float, float]]:
        runs, self._runs = self._runs, []
        return runs


class Stacks(Probe):
    """`take` returns each stack with its seconds on a CPU and its seconds asleep.

    Python handles a signal only between instructions, so a sample may come long after the timer
    has fired. Each therefore weighs the time since the one before.
    """

    def __init__(self) -> None:
        self._seconds: dict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._random = random.Random()  # The benchmark's own sequence must stay as it is.
        self._running = self._asleep = self._due_in = 0.0
        self._active = False

    def __enter__(self) -> None:
        self._handler = signal.signal(signal.SIGALRM, self._sample)
        signal.siginterrupt(signal.SIGALRM, False)  # Native code may not expect a read to fail.
        self._active = True
        self._resume()

    def __exit__(self, *_: object) -> None:
        self._active = False
        self._due_in, _interval = signal.setitimer(signal.ITIMER_REAL, 0)  # For short calls.
        self._pause()
        signal.signal(signal.SIGALRM, self._handler or signal.SIG_DFL)

    def _resume(self) -> None:
        self._start = _spent()
        # Intervals vary, so that they cannot fall in step with the calls.
        interval = self._due_in or _MEAN_INTERVAL * self._random.uniform(0.5, 1.5)
        signal.setitimer(signal.ITIMER_REAL, interval)

    def _pause(self) -> None:
        running, asleep = _spent()
        self._running += running - self._start[0]
        self._asleep += asleep - self._start[1]

    def _sample(self, _signal: int, frame: FrameType | None) -> None:
        if not self._active:
            return
        self._pause()
        if frame and frame.f_lasti < _FIRST_INSTRUCTIONS:  # The time went by before this call.
            frame = frame.f_back
        stack = []
        while frame:
            stack.append((frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        seconds = self._seconds[tuple(reversed(stack))]
        seconds[0] += self._running
        seconds[1] += self._asleep
        self._running = self._asleep = self._due_in = 0.0
        self._resume()

    def take(self) -> list[Any]:
        found = [[stack, *seconds] for stack, seconds in self._seconds.items()]
        self._seconds.clear()
        return found


class FirstCallTimeSplit(TimeSplit):
    takes_first_call = True


class FirstCallStacks(Stacks):
    takes_first_call = True
