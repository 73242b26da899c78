"""Times built-in cases on one node, starting workers as the cases need them."""

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any, Self

import psutil

from benchfleet.agent.machine.energy import WATTS, PowerMeter
from benchfleet.agent.machine.features import matrix_unit
from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.card_watch import GPU_WATTS, WATCHED_SECONDS, CardWatch, watched_card
from benchfleet.agent.measure.kernel_workers import (
    THREAD_VARIABLES,
    WorkerSettings,
    compile_cache,
    start_worker,
)
from benchfleet.agent.measure.messages import KernelRound, Measurement, Reading, Status
from benchfleet.agent.measure.placement import Placement, place, threads_of, usable_cores
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.metrics import ENERGY, TIME
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog
from benchfleet.kernels.case import Case, format_bytes
from benchfleet.kernels.gpu.names import Adapter, adapters_in
from benchfleet.kernels.matmul.cases import (
    LEAST_CYCLED_BYTES,
    LIBRARIES,
    NO_MATRIX_UNIT,
    OTHER_PEAKS,
    cycled_bytes,
)
from benchfleet.kernels.vector.target import Target, Unsupported

# Many short samples: some will have met no interference. docs/measuring.md has the method.
SAMPLES, SAMPLE_SECONDS, CASE_SECONDS = 25, 0.001, 0.06
_MEMORY_RESERVE = 512 << 20  # Left free for Ray and the system.
# Generous limits, which only a hung worker reaches: seconds to probe, and to compile a case.
_PROBE_SECONDS, _SLOW_CASE, _HANGS_IN_A_ROUND = 120, 10, 5
_SLOWEST_RATE = 2e7  # Bytes or operations a second; a worker slower than this has hung.


class KernelRunner:
    def __init__(self, node: NodeSettings, machine: Machine) -> None:
        self._node, self._machine = node, machine
        self._settings: WorkerSettings | None = None
        self._prepared = False
        self._counters: Mapping[str, float] = {}
        self._note: str | None = None
        self.workers: list[Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.retire()

    def retire(self) -> str:
        """End the present worker, and return the end of its output."""
        self._settings, self._prepared = None, False
        if not self.workers:
            return ""
        self.workers[-1].close()
        return self.workers[-1].log

    def release(self, timeout: float = 180) -> None:
        if self._prepared:
            self._prepared = False
            self.workers[-1].ask("release", timeout)

    def measure(self, case: Case, timeout: float) -> Measurement:
        try:
            self.prepare(case, timeout)
            meter = PowerMeter()
            samples = self.sample(_allowance(case, timeout))
            if not case.on_device and (watts := meter.watts()):
                self._counters = {**self._counters, WATTS: watts}
            measured = replace(self.observe(case), readings=[Reading(TIME, [samples])])
            if card := self._card_of(case):
                measured = self._under_watch(card, measured, _allowance(case, timeout))
            self.release(timeout)
        except (Unsupported, Refused) as error:
            return self._not_measured(case, error)
        return measured

    def check(self, case: Case) -> Measurement:
        """Compile a case and check its output, without timing it."""
        try:
            self.prepare(case)
            self.release()
        except (Unsupported, Refused) as error:
            return self._not_measured(case, error)
        return self.observe(case)

    def _not_measured(self, case: Case, error: Unsupported | Refused) -> Measurement:
        status = error.status if isinstance(error, Refused) else Status.SKIPPED
        if status.broken:
            self.retire()  # Nothing that it measures afterwards could be trusted.
        return Measurement(str(case), [Reading(TIME)], status, str(error))

    def _adapters(self, case: Case) -> list[Adapter]:
        return adapters_in(case.settings.device, self._machine.adapters, case.settings.backend)

    def _card_of(self, case: Case) -> str | None:
        by_uuid = bool(case.settings.backend) or case.op in LIBRARIES
        return watched_card(self._adapters(case), self._machine.adapters, by_uuid=by_uuid)

    def _under_watch(self, card: str, measured: Measurement, timeout: float) -> Measurement:
        """Time a case again, for long enough that the card's clock and power settle and show."""
        samples, spans, deadline = list[float](), list[float](), time.monotonic() + WATCHED_SECONDS
        with CardWatch(card, [process.pid for process in self.workers[-1].family()]) as watch:
            while time.monotonic() < deadline:
                reply = self._ask_for_samples(timeout, SAMPLES)
                samples += reply["samples"]
                # The card's power covers the gaps between batches too.
                spans += (sample + reply["set_up_seconds"] for sample in reply["samples"])
        state, readings = watch.state(), [Reading(TIME, [samples])]
        if watts := state.counters.get(GPU_WATTS):
            readings.append(Reading(ENERGY, [[watts * fmean(spans)]]))
        return replace(
            measured,
            readings=readings,
            counters={**measured.counters, **state.counters},
            reason="; ".join(filter(None, (measured.reason, state.note))) or None,
            disturbance=state.disturbance,
        )

    def observe(self, case: Case) -> Measurement:
        """Return all that is known of the case last prepared, apart from its samples."""
        threads = threads_of(self._machine, case)
        notes = [self._note, *(_notes(case, self._machine, threads) if threads else ())]
        note = "; ".join(filter(None, notes)) or None
        work = catalog.cost(case, threads or 1).work
        return Measurement(str(case), (), Status.OK, note, work, threads, self._counters)

    def prepare(self, case: Case, timeout: float = 180) -> Placement:
        self.release(timeout)
        if case.on_device and self._machine.no_adapters:
            raise Unsupported(self._machine.no_adapters)
        self._adapters(case)  # Refuses one that it lacks.
        cpu = self._machine.cpu
        target = Target.choose(cpu.arch, cpu.features, case.settings.isa)
        placement = place(self._machine, case.settings)
        threads = len(placement.cpus)
        cost = catalog.cost(case, threads)
        times = cycled_bytes(placement.cpus) / LEAST_CYCLED_BYTES if cost.uncached else 1
        _require_memory(int(cost.memory * times))
        if (settings := WorkerSettings.of(case)) != self._settings:
            self.retire()
            compiled = compile_cache(self._node, self._machine)
            variables = target.environment() | {"NUMBA_CACHE_DIR": str(compiled / str(target))}
            variables["TRITON_CACHE_DIR"] = str(compiled / "triton")
            variables |= dict.fromkeys(THREAD_VARIABLES, str(threads if settings.library else 1))
            self.workers.append(start_worker(self._node, variables, placement.cpus))
            self._settings = settings
        what = {"case": str(case), "placement": asdict(placement)}
        reply = self.workers[-1].ask("prepare", _allowance(case, timeout), **what)
        self._prepared, self._counters = True, reply["counters"]
        self._note = reply["note"]
        return placement

    def sample(self, timeout: float = 180, count: int = SAMPLES) -> tuple[float, ...]:
        """Return samples of the case last prepared, in seconds per call."""
        return tuple(self._ask_for_samples(timeout, count)["samples"])

    def _ask_for_samples(self, timeout: float, count: int) -> dict[str, Any]:
        how = {"count": count, "seconds": SAMPLE_SECONDS, "budget": CASE_SECONDS}
        return self.workers[-1].ask("sample", timeout, **how)


def longest_round(request: KernelRound) -> float:
    """Return the seconds after which a round is stuck: enough for several cases to hang."""
    allowances = sorted(_allowance(catalog.parse(name), request.timeout) for name in request.cases)
    return _PROBE_SECONDS + sum(allowances[-_HANGS_IN_A_ROUND:]) + len(allowances) * _SLOW_CASE


def _allowance(case: Case, timeout: float) -> float:
    return timeout + max(catalog.cost(case, 1).work.values()) / _SLOWEST_RATE


def _require_memory(needed: int) -> None:
    free = min(psutil.virtual_memory().available, Linux().memory_limit() or 1 << 62)
    if needed > max(free - _MEMORY_RESERVE, free // 4):
        wanted, spare = (format_bytes(count >> 20 << 20) for count in (needed, free))
        raise Unsupported(f"it needs {wanted} of memory, and {spare} is free")


def _notes(case: Case, machine: Machine, threads: int) -> list[str]:
    notes = []
    if threads > (cores := usable_cores(machine, case.settings.core)):
        notes.append(f"{threads} threads on {cores} {'cores' if cores > 1 else 'core'}")
    if unit := _unused_matrix_unit(case, machine):
        notes.append(f"{NO_MATRIX_UNIT} ({unit})")
    return notes


def _unused_matrix_unit(case: Case, machine: Machine) -> str | None:
    """Return the name of a matrix unit that could do a case's work, and that our kernel leaves."""
    if case.suite != "matmul" or case.op in LIBRARIES or case.dtype in OTHER_PEAKS:
        return None
    unit = matrix_unit(machine.cpu.name, machine.cpu.features)
    if unit == "AMX" and (case.settings.isa in (None, "amx") or case.dtype in ("f32", "f64")):
        return None
    return unit
