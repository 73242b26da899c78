"""Prepares and samples built-in cases on one node, starting workers as the cases need them."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import psutil

from benchfleet.agent.machine.features import matrix_unit
from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.kernel_workers import (
    THREAD_VARIABLES,
    WorkerSettings,
    compile_cache,
    start_worker,
)
from benchfleet.agent.measure.messages import CASE_TIMEOUT, Measurement, Status
from benchfleet.agent.measure.placement import Placement, place, threads_of, usable_cores
from benchfleet.agent.measure.process import Refused, Worker
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog
from benchfleet.kernels.case import Case, format_bytes
from benchfleet.kernels.gpu.names import adapters_in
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
_SLOWEST_RATE = 2e7  # Bytes or operations a second; a worker slower than this has hung.


class KernelRunner:
    """Its methods raise `Refused`."""

    memory_reserve = 512 << 20  # Left free for Ray and the system.

    def __init__(self, node: NodeSettings, machine: Machine) -> None:
        self._node, self._machine = node, machine
        self._settings: WorkerSettings | None = None
        self._prepared = False
        self._counters: Mapping[str, float] = {}
        self._note: str | None = None
        self._timeout = 0.0  # Of the prepared case.
        self.set_up_seconds = 0.0  # The untimed part of each call, in the last samples.
        self.clocks: list[float | None] = []  # Before and after each of those, if asked for.
        self.deadline = math.inf  # On the monotonic clock. No request waits past it.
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

    def release(self, timeout: float = CASE_TIMEOUT) -> None:
        if self._prepared:
            self._prepared = False
            self._ask("release", timeout)

    def check(self, case: Case) -> Measurement:
        """Compile a case and check its output, without timing it."""
        try:
            self.prepare(case)
            self.release()
        except Refused as error:
            if error.status.broken:
                self.retire()  # Nothing that it measures afterwards could be trusted.
            return Measurement(str(case), (), error.status, str(error))
        return self.observe(case)

    def observe(self, case: Case) -> Measurement:
        """Return all that is known of the case last prepared, apart from its samples."""
        threads = threads_of(self._machine, case)
        notes = [self._note, *(_notes(case, self._machine, threads) if threads else ())]
        note = "; ".join(filter(None, notes)) or None
        work = catalog.cost(case, threads or 1).work
        return Measurement(str(case), (), Status.OK, note, work, threads, self._counters)

    def prepare(self, case: Case, timeout: float = CASE_TIMEOUT) -> Placement:
        """Compile a case and check its output. Its timeout holds for its samples too."""
        self.release(timeout)
        try:
            target, placement = self._fit(case)
        except Unsupported as error:
            raise Refused(Status.SKIPPED, str(error)) from None
        if (settings := WorkerSettings.of(case)) != self._settings:
            self.retire()
            self.workers.append(self._start(settings, target, placement))
            self._settings = settings
        self._timeout = timeout + extra_seconds(case)
        reply = self._ask("prepare", self._timeout, case=str(case), placement=asdict(placement))
        self._prepared, self._counters, self._note = True, reply["counters"], reply["note"]
        return placement

    def _fit(self, case: Case) -> tuple[Target, Placement]:
        """Return what a case is compiled for, and where it runs. Raise Unsupported if it cannot."""
        machine, settings = self._machine, case.settings
        if case.on_device and machine.no_adapters:
            raise Unsupported(machine.no_adapters)
        adapters_in(settings.device, machine.adapters, settings.backend)  # Refuses one it lacks.
        target = Target.choose(machine.cpu.arch, machine.cpu.features, settings.isa)
        placement = place(machine, settings)
        cost = catalog.cost(case, len(placement.cpus))
        times = cycled_bytes(placement.cpus) / LEAST_CYCLED_BYTES if cost.uncached else 1
        needed, free = int(cost.memory * times), self._free_bytes()
        if needed > max(free - self.memory_reserve, free // 4):
            wanted, spare = (format_bytes(count >> 20 << 20) for count in (needed, free))
            raise Unsupported(f"it needs {wanted} of memory, and {spare} is free")
        return target, placement

    def _free_bytes(self) -> int:
        return free_bytes()

    def _start(self, settings: WorkerSettings, target: Target, placement: Placement) -> Worker:
        library_threads = len(placement.cpus) if settings.library else 1
        variables = kernel_variables(self._node, self._machine, target, library_threads)
        return start_worker(self._node, variables, placement.cpus)

    def sample(self, count: int = SAMPLES, *, with_clock: bool = False) -> list[float]:
        """Return samples of the case last prepared, in seconds per call."""
        how = {"count": count, "seconds": SAMPLE_SECONDS, "budget": CASE_SECONDS}
        reply = self._ask("sample", self._timeout, **how, with_clock=with_clock)
        self.set_up_seconds, self.clocks = reply["set_up_seconds"], reply.get("clocks", [])
        return list(reply["samples"])

    def _ask(self, action: str, timeout: float, **arguments: object) -> dict[str, Any]:
        self.workers[-1].deadline = self.deadline
        return self.workers[-1].ask(action, timeout, **arguments)


def free_bytes() -> int:
    return int(min(psutil.virtual_memory().available, Linux().memory_limit() or 1 << 62))


def kernel_variables(
    node: NodeSettings, machine: Machine, target: Target, library_threads: int = 1
) -> dict[str, str]:
    compiled = compile_cache(node, machine)
    variables = target.environment() | {"NUMBA_CACHE_DIR": str(compiled / str(target))}
    variables["TRITON_CACHE_DIR"] = str(compiled / "triton")
    return variables | dict.fromkeys(THREAD_VARIABLES, str(library_threads))


def extra_seconds(case: Case) -> float:
    """Return the time that a case's size explains, which it gets on top of its timeout."""
    return max(catalog.cost(case, 1).work.values()) / _SLOWEST_RATE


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
