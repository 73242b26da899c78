"""Watches what else a machine does while it is measured."""

import os
import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.measure.messages import Noise

_LOAD_CPUS = 8  # On a larger machine, two busy CPUs are as much a disturbance as on this many.


class CaseSigns(NamedTuple):
    """What a case shows of its machine, if by itself it would always take the same time."""

    samples: Sequence[float]
    megahertz: float | None  # Of its core, right after it.


def megahertz_of(cpu: int) -> float | None:
    return Linux().megahertz(cpu)


class NoiseWatch:
    def __init__(self, cpus: Sequence[int]) -> None:
        self._cpus = cpus
        # psutil has the times of these CPUs, without their numbers.
        self._listed = Linux().true_numbers(range(len(psutil.cpu_times(percpu=True))), cpus)
        self._start, self._times = time.monotonic(), self._read()

    def _read(self) -> tuple[float, float, float]:
        """Return the watched CPUs' busy and stolen seconds, and those of our ended processes."""
        times = psutil.cpu_times(percpu=True)
        watched = [
            spent for cpu, spent in zip(self._listed, times, strict=False) if cpu in self._cpus
        ]
        busy = sum(spent.user + spent.nice + spent.system for spent in watched)
        return busy, sum(getattr(spent, "steal", 0) for spent in watched), sum(os.times()[:4])

    def result(self, cases: Sequence[CaseSigns] = ()) -> Noise:
        # The kernel counts in ticks of 10 ms; over less than a second, that is mostly rounding.
        capacity = max(time.monotonic() - self._start, 1) * len(self._cpus)
        busy, stolen, ours = (
            now - then for now, then in zip(self._read(), self._times, strict=True)
        )
        others = busy - ours
        quartiles = [statistics.quantiles(case.samples) for case in cases if len(case.samples) >= 4]
        jitter = statistics.median([(high - low) / mid for low, mid, high in quartiles] or [0])
        clock = sorted(case.megahertz for case in cases if case.megahertz)
        edge = len(clock) // 10  # The drop is from the 90th percentile to the 10th.
        return Noise(
            load=max(0, others) / capacity * max(1, len(self._cpus) / _LOAD_CPUS),
            steal=stolen / capacity,
            jitter=jitter,
            megahertz=statistics.median(clock) if clock else None,
            clock_drop=1 - clock[edge] / clock[-1 - edge] if clock else 0,
        )
