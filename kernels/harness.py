"""Runs a compiled kernel on a team of pinned threads, and times it."""

import ctypes
import math
import os
import sys
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from statistics import median
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

from benchfleet.kernels.buffers import address, allocate
from benchfleet.kernels.vector.dtypes import S64
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.target import Target
from benchfleet.kernels.vector.threads import meet, nanoseconds

T = TypeVar("T")
Arguments = tuple[int | tuple[int, ...], ...]
Sampler = Callable[[int], float]  # Makes that many calls, and returns the seconds that they took.

# macOS's monotonic clock ticks in microseconds; its uptime clock is finer.
_CLOCK = getattr(time, "CLOCK_UPTIME_RAW", time.CLOCK_MONOTONIC)
_QOS_INTERACTIVE, _QOS_BACKGROUND = 0x21, 0x09  # macOS's quality-of-service classes.
_TRIAL_SECONDS = 0.001  # How long each variant of a kernel runs in one trial.
_MAX_TRIALS, _TUNING_SECONDS = 5, 0.1  # Trials stop at whichever comes first.
# An L3 that other data has filled takes about ten sweeps to give way, and is slower until then.
_WARMUP_CALLS, _WARMUP_SECONDS = 16, 0.012
_SMALLEST_L1 = 32 << 10  # Bytes. Data that fits any CPU's L1 needs only the plain variant.


class WrongResult(Exception):
    """A kernel's output differs from its reference."""

    status = "wrong"


def require_within(worst_error: float, allowed: float) -> None:
    if not worst_error <= allowed:  # A NaN fails too.
        raise WrongResult(f"an element is off by {worst_error:.3g}; {allowed:.3g} is allowed")


@dataclass(frozen=True)
class Workload:
    """A workload is a case whose output was checked, and which is ready to be timed."""

    sample: Sampler
    counters: Mapping[str, float] = field(default_factory=dict)  # Stored with its result.
    note: str | None = None  # What a reader of its result should know.
    least_calls: int = 1  # In a sample: a GPU's batch, or a turn with each of several sets of data.


@dataclass(frozen=True)
class Placement:
    cpus: Sequence[int]  # A logical CPU for each thread.
    l2_bytes: int = 512 << 10  # One core's share.
    memory_cpus: Sequence[int] = field(default=())  # If set, these touch the buffers first.
    efficiency: bool = False  # macOS cannot pin; it can keep a thread to efficiency cores.


body: Any  # Each copy of `_timed` has its own kernel under this name.


def _timed(
    counter: int, threads: int, clock: int, repeats: int, per_barrier: int, arguments: Arguments
) -> tuple[int, int]:
    meet(counter, threads)
    start = nanoseconds(clock)
    for done in range(0, repeats, per_barrier):
        if done:
            meet(counter, threads)
        body(per_barrier, *arguments)  # noqa: F821
    return start, nanoseconds(clock)


class Kernel:
    """A kernel is a routine or Numba `function(repeats, *integers)` inside the timing loop."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        if isinstance(function, FunctionType):
            # Numba's symbol is this name and a count within the process that compiled it. Two
            # closures of one name, cached by two processes, could be linked to the same code.
            function.__qualname__ = f"{name}_body"
            register_jitable(function)
        # A copy with its own name and globals, not a closure: Numba's cache tells closures
        # apart by pickling what they hold, which differs from one process to the next.
        copy = FunctionType(_timed.__code__, globals() | {"body": function}, name)
        copy.__qualname__ = name
        self.name, self.function = name, copy
        self.timed = numba.njit(copy, nogil=True, cache=True)

    def run_once(self, *arguments: int | tuple[int, ...]) -> None:
        """Call the kernel once, on this thread."""
        counter = ctypes.c_int64()
        self.timed(ctypes.addressof(counter), 1, _CLOCK, 1, 1, arguments)

    def time_in_a_pair(self, counter: int, repeats: int, *arguments: int) -> float:
        """Return the seconds of some calls, which begin once another thread has come here too."""
        start, end = self.timed(counter, 2, _CLOCK, repeats, repeats, arguments)
        return float(end - start) * 1e-9


@cache
def kernel_for(make_routine: Callable[..., Routine], *arguments: Hashable) -> Kernel:
    """Return the kernel of `make_routine(*arguments)`, built once in each process."""
    routine = make_routine(*arguments)
    return Kernel(routine.__name__, routine)


class Team:
    """A team is a pool of pinned threads that outlives the samples. The first is the caller's."""

    is_remote = False

    def __init__(self, placement: Placement) -> None:
        self.placement, self.size = placement, len(placement.cpus)
        self._pools = [ThreadPoolExecutor(1) for _ in placement.cpus[1:]]
        (self._counter,) = allocate((S64, 1))
        self.pin(placement.cpus)

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown()

    def map(self, work: Callable[[int], T]) -> list[T]:
        """Call `work(thread)` on every thread at once."""
        others = [pool.submit(work, index) for index, pool in enumerate(self._pools, 1)]
        return [work(0), *(other.result() for other in others)]

    def pin(self, cpus: Sequence[int]) -> None:
        if sys.platform == "darwin":
            quality = _QOS_BACKGROUND if self.placement.efficiency else _QOS_INTERACTIVE
            self.map(lambda _: ctypes.CDLL(None).pthread_set_qos_class_self_np(quality, 0))
        else:
            self.map(lambda thread: allow_cpus([cpus[thread]]))

    def call(self, sample: Sampler, calls: int = 1) -> None:
        """Make calls on the arrays as they are now, so that the results can be checked."""
        sample(calls)

    def run_once(self, kernel: Kernel, *arguments: int) -> None:
        kernel.run_once(*arguments)

    def part(self, count: int, thread: int, multiple: int) -> slice:
        """Return one thread's part of `count` items, cut at multiples of `multiple`."""
        return even_part(count, thread, self.size, multiple)

    def variants(self, footprint: int) -> list[str]:
        """Return the variants of a streaming kernel that may be fastest for one thread's bytes."""
        if footprint <= _SMALLEST_L1:
            return ["plain"]
        if footprint > self.placement.l2_bytes:
            return ["plain", "prefetching", "streaming"]
        # Some CPUs clock higher, L2 and all, without 512-bit work.
        narrow = ["narrow"] if Target.of_process().x86_bits == 512 else []
        return ["plain", "prefetching", *narrow]

    def sampler(
        self, kernel: Kernel, arguments: Sequence[Arguments], *, lockstep: bool, keep: object
    ) -> Sampler:
        """Return a sampler that times a kernel from the barrier to the last thread's end.

        In `lockstep` the threads share one job, and wait for each other after every call.
        `keep` holds the arrays whose addresses are among the arguments.
        """

        def sample(repeats: int, _keep: object = keep) -> float:
            per_barrier = 1 if lockstep and self.size > 1 else repeats
            fixed = (address(self._counter), self.size, _CLOCK, repeats, per_barrier)
            spans = self.map(lambda thread: kernel.timed(*fixed, arguments[thread]))
            return float(max(end for _, end in spans) - min(start for start, _ in spans)) * 1e-9

        return sample


def wall_clock(call: Callable[[], object]) -> Sampler:
    """Return a sampler that repeats `call` from Python."""

    def sample(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return time.perf_counter() - start

    return sample


def allow_cpus(cpus: Sequence[int]) -> None:
    """Set the CPU affinity of this thread and those that it starts. macOS has no such setting."""
    if sys.platform != "darwin":
        os.sched_setaffinity(0, cpus)


def even_part(count: int, part: int, parts: int, multiple: int) -> slice:
    units = -(-count // multiple)
    start, stop = (min(count, units * edge // parts * multiple) for edge in (part, part + 1))
    return slice(start, stop)


def fastest(samplers: Sequence[Sampler]) -> Sampler:
    """Try the variants of one kernel, and return the one that this machine runs fastest."""
    if len(samplers) == 1:
        return samplers[0]
    repeats = math.ceil(_TRIAL_SECONDS / min(sample(1) for sample in samplers))
    trials, deadline = list[list[float]](), time.monotonic() + _TUNING_SECONDS
    while len(trials) < _MAX_TRIALS and (not trials or time.monotonic() < deadline):
        trials.append([_time_warm(sample, repeats) for sample in samplers])
    return samplers[winner(trials)]


def winner(trials: Sequence[Sequence[float]]) -> int:
    """Return the index of the fastest variant, given each trial's time for every variant."""
    # Variants are compared within a trial, since the machine's own speed changes between trials.
    ratios = [median(row[i] / min(row) for row in trials) for i in range(len(trials[0]))]
    return ratios.index(min(ratios))


def _time_warm(sample: Sampler, repeats: int) -> float:
    """Time a call after a warmup, unless it runs too long for the caches' state to matter."""
    last = warm_up(sample)
    return last if last > _WARMUP_SECONDS / 2 else sample(repeats) / repeats


def warm_up(sample: Sampler) -> float:
    """Make calls until the caches hold what they can, and return the time of the last one."""
    times = [sample(1)]
    while len(times) < _WARMUP_CALLS and sum(times) < _WARMUP_SECONDS:
        times.append(sample(1))
    return times[-1]
