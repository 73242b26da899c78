"""Watches an NVIDIA card through NVML while a case runs: clocks, power, heat and other users."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median
from threading import Event, Thread
from typing import Any, Self

from benchfleet.kernels.gpu.names import Adapter

WATCHED_SECONDS = 1  # A card's energy counter advances only about ten times a second.
GPU_WATTS = "GPU watts"
_POLL_SECONDS = 0.01
_POLLS_PER_LOOK = 10  # The other readings take longer, and are needed less often.
# NVML's reasons for a lower clock. The power limit is not among them: a large product meets it on
# any card, and is part of that card's speed.
_THROTTLES = {0x08: "a hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "its power supply"}
_POWER_LIMIT = 0x04


@dataclass(frozen=True)
class CardState:
    counters: dict[str, float]
    disturbance: str | None
    note: str | None


def watched_card(used: Sequence[Adapter], every: Sequence[Adapter], *, by_uuid: bool) -> str | None:
    """Return the UUID of the one card that a case uses. wgpu cannot tell identical cards apart."""
    if len(used) != 1:
        return None
    is_unique = sum(card.model == used[0].model for card in every) == 1
    return used[0].uuid if by_uuid or is_unique else None


class CardWatch:
    """A CardWatch polls from a thread while it is entered. It leaves out what a card lacks."""

    def __init__(self, uuid: str, own_pids: Collection[int]) -> None:
        import pynvml  # It comes with the extra `gpu`.

        pynvml.nvmlInit()
        self._nvml, self._card = pynvml, pynvml.nvmlDeviceGetHandleByUUID(uuid)
        self._own = set(own_pids)
        self._readings: dict[str, list[float]] = defaultdict(list)
        self._energy: list[tuple[float, int]] = []  # When each new count of millijoules was seen.
        self._reasons, self._others = 0, 0
        self._done, self._thread = Event(), Thread(target=self._poll, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._nvml.nvmlShutdown()

    def _ask(self, query: Callable[..., Any], *arguments: int) -> Any:
        with suppress(self._nvml.NVMLError):
            return query(self._card, *arguments)

    def _poll(self) -> None:
        polls = 0
        while not self._done.wait(_POLL_SECONDS):
            energy = self._ask(self._nvml.nvmlDeviceGetTotalEnergyConsumption)
            if energy is not None and (not self._energy or energy != self._energy[-1][1]):
                self._energy.append((time.monotonic(), energy))
            if polls % _POLLS_PER_LOOK == 0:
                self._look()
            polls += 1

    def _look(self) -> None:
        nvml, ask = self._nvml, self._ask
        readings = {
            "GPU MHz": ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
            "GPU memory MHz": ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
            "GPU °C": ask(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
        }
        for name, value in readings.items():
            if value is not None:
                self._readings[name].append(value)
        self._reasons |= ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons) or 0
        computing = {own.pid for own in ask(nvml.nvmlDeviceGetComputeRunningProcesses) or ()}
        drawing = {own.pid for own in ask(nvml.nvmlDeviceGetGraphicsRunningProcesses) or ()}
        # In a container NVML gives the host's process ids, and one of the strangers is our worker.
        unrecognised = not self._own & (computing | drawing)
        self._others = max(self._others, len(computing - self._own) - unrecognised)

    def state(self) -> CardState:
        counters = {name: float(median(values)) for name, values in self._readings.items()}
        counters["other processes on the GPU"] = self._others
        # The first count was already old when it was seen, so the span starts at the second.
        if len(self._energy) >= 3:
            (start, before), (end, after) = self._energy[1], self._energy[-1]
            counters[GPU_WATTS] = (after - before) / 1000 / (end - start)
        throttles = dict.fromkeys(why for bit, why in _THROTTLES.items() if self._reasons & bit)
        faults = [f"the GPU was throttled by {' and '.join(throttles)}"] if throttles else []
        if self._others:
            others = "another process" if self._others == 1 else f"{self._others} other processes"
            faults.append(f"{others} had the GPU open")
        note = "the GPU ran at its power limit" if self._reasons & _POWER_LIMIT else None
        return CardState(counters, "; ".join(faults) or None, note)
