"""Watches what else a machine does while it is measured."""

import os
import statistics
import time
from collections.abc import Iterable, Sequence

import psutil

from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.measure.messages import Noise

_LOAD_CPUS = 8  # On a larger machine, two busy CPUs are as much a disturbance as on this many.


def _own_seconds() -> float:
    """The CPU time of this process, and of those below it that have ended."""
    return sum(os.times()[:4])


class NoiseWatch:
    def __init__(self, cpus: Sequence[int]) -> None:
        self._cpus = cpus
        self._megahertz: list[float] = []
        self._start, self._own_start, self._times = (
            time.monotonic(),
            _own_seconds(),
            self._read(),
        )

    def _read(self) -> tuple[float, float]:
        """Busy and stolen seconds. psutil lists only the CPUs that are online."""
        online = Linux().online_cpus()
        times = psutil.cpu_times(percpu=True)
        mine = [
            one
            for cpu, one in zip(online or range(len(times)), times, strict=False)
            if cpu in self._cpus
        ]
        busy = sum(one.user + one.nice + one.system for one in mine)
        return busy, sum(getattr(one, "steal", 0) for one in mine)

    def note_clock(self, cpu: int) -> None:
        if megahertz := Linux().megahertz(cpu):
            self._megahertz.append(megahertz)

    def result(self, samples: Iterable[Sequence[float]] = ()) -> Noise:
        # The kernel counts in ticks of 10 ms; over less than a second, that is mostly rounding.
        capacity = max(time.monotonic() - self._start, 1) * len(self._cpus)
        busy, stolen = (now - then for now, then in zip(self._read(), self._times, strict=True))
        others = busy - (_own_seconds() - self._own_start)
        quartiles = [statistics.quantiles(one) for one in samples if len(one) >= 4]
        jitter = statistics.median([(high - low) / mid for low, mid, high in quartiles] or [0])
        clock = sorted(self._megahertz)
        edge = len(clock) // 10
        return Noise(
            load=max(0, others) / capacity * max(1, len(self._cpus) / _LOAD_CPUS),
            steal=stolen / capacity,
            jitter=jitter,
            megahertz=statistics.median(clock) if clock else None,
            clock_drop=1 - clock[edge] / clock[-1 - edge] if clock else 0,
        )
