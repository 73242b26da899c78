"""Watches an NVIDIA card through NVML while a case runs: clocks, power, heat and other users."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from threading import Event, Thread
from typing import Any, Self

from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu.names import Adapter, adapters_in
from benchfleet.kernels.matmul.cases import LIBRARIES
from benchfleet.kernels.vector.target import Unsupported

WATCHED_SECONDS = 1
GPU_WATTS = "GPU watts"
_POLL_SECONDS = 0.1  # A card's sensors are renewed only this often.
_SETTLING_SECONDS = 0.3  # Until then, they may still show what went before the case.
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


def card_of(case: Case, every: Sequence[Adapter]) -> str | None:
    """Return the UUID of the card that a built-in case runs on, if it can be watched."""
    with suppress(Unsupported):
        used = adapters_in(case.settings.device, every, case.settings.backend)
        by_uuid = bool(case.settings.backend) or case.op in LIBRARIES
        return watched_card(used, every, by_uuid=by_uuid)
    return None


class CardWatch:
    """A CardWatch polls from a thread while it is entered. It leaves out what a card lacks."""

    def __init__(self, uuid: str, own_pids: Collection[int]) -> None:
        import pynvml  # It comes with the extra `gpu`.

        pynvml.nvmlInit()
        self._nvml, self._card = pynvml, pynvml.nvmlDeviceGetHandleByUUID(uuid)
        self._own = set(own_pids)
        self._readings: dict[str, list[float]] = defaultdict(list)
        self._reasons, self._others = 0, 0
        self._done, self._thread = Event(), Thread(target=self._poll, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._nvml.nvmlShutdown()

    def _ask(self, query: Callable[..., Any], *arguments: object) -> Any:
        with suppress(self._nvml.NVMLError):
            return query(self._card, *arguments)

    def _poll(self) -> None:
        self._done.wait(_SETTLING_SECONDS - _POLL_SECONDS)
        while not self._done.wait(_POLL_SECONDS):
            self._look()

    def _watts(self) -> float | None:
        """Return the power now. NVML's plain reading is the mean of a whole second."""
        nvml = self._nvml
        fields = self._ask(nvml.nvmlDeviceGetFieldValues, [nvml.NVML_FI_DEV_POWER_INSTANT])
        is_known = fields and fields[0].nvmlReturn == nvml.NVML_SUCCESS
        return fields[0].value.uiVal / 1000 if is_known else None

    def _pids(self, query: Callable[..., Any]) -> set[int]:
        return {process.pid for process in self._ask(query) or ()}

    def _look(self) -> None:
        nvml, ask = self._nvml, self._ask
        readings = {
            GPU_WATTS: self._watts(),
            "GPU MHz": ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_SM),
            "GPU memory MHz": ask(nvml.nvmlDeviceGetClockInfo, nvml.NVML_CLOCK_MEM),
            "GPU °C": ask(nvml.nvmlDeviceGetTemperature, nvml.NVML_TEMPERATURE_GPU),
        }
        for name, value in readings.items():
            if value is not None:
                self._readings[name].append(value)
        self._reasons |= ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons) or 0
        computing = self._pids(nvml.nvmlDeviceGetComputeRunningProcesses)
        drawing = self._pids(nvml.nvmlDeviceGetGraphicsRunningProcesses)
        # In a container NVML gives the host's process ids, and one of the strangers is our worker.
        unrecognised = not self._own & (computing | drawing)
        self._others = max(self._others, len(computing - self._own) - unrecognised)

    def state(self) -> CardState:
        counters = {name: fmean(values) for name, values in self._readings.items()}
        counters["other processes on the GPU"] = self._others
        throttles = dict.fromkeys(why for bit, why in _THROTTLES.items() if self._reasons & bit)
        faults = [f"the GPU was throttled by {' and '.join(throttles)}"] if throttles else []
        if self._others:
            others = "another process" if self._others == 1 else f"{self._others} other processes"
            faults.append(f"{others} had the GPU open")
        note = "the GPU ran at its power limit" if self._reasons & _POWER_LIMIT else None
        return CardState(counters, "; ".join(faults) or None, note)
