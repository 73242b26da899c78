"""Reads each cache level's bandwidth from a read curve, at the sizes that the OS reports."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from benchfleet.kernels.case import format_bytes
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import CacheLevel, Result

_NAMES = {"l1d": "L1", "l2": "L2", "l3": "L3"}
_LEAST_DROP = 1.1  # From one level to the next. After a smaller one, the curve shows no end.
_TIMES_THE_CACHE = 4  # For a sweep to be of memory. A cache keeps much of one twice its size.
_LEAST_MEMORY = 128 << 20  # Bytes. A smaller sweep may fit a cache that the OS does not report.
_LEAST_FOR_A_THREAD = 64 << 20  # Many cores have several last caches between them.


def read_curve(
    results: Iterable[Result], core: str = "performance", threads: int | str = 1
) -> dict[int, Result]:
    """Return one node's local read results, by each thread's size."""
    default = {"op": "read", "threads": threads, "core": core, "memory": "local"}
    return {
        result.params["bytes"]: result
        for result in results
        if result.project == BUILT_IN and "bytes/s" in result.rates and "isa" not in result.params
        if default.items() <= result.params.items()
    }


def memory_read(curve: Mapping[int, Result], caches: Mapping[str, int]) -> Result | None:
    """Return the latest run's largest sweep, of those too large to be served from a cache."""
    sizes = [
        size
        for size, result in curve.items()
        if size >= _LEAST_FOR_A_THREAD and size * (result.threads or 1) >= _least_memory(caches)
    ]
    return curve[max(sizes, key=lambda size: (curve[size].run, size))] if sizes else None


def memory_reads(results: Sequence[Result], caches: Mapping[str, int]) -> dict[str, Result | None]:
    """Return one node's two memory figures, under the names that every page gives them."""
    return {
        "memory read, one core": memory_read(read_curve(results), caches),
        "memory read, all cores": memory_read(read_curve(results, threads="all"), caches),
    }


def memory_case(caches: Mapping[str, int], all_cores: int | None = None) -> str:
    """Return a case that reads memory: on one core, or on all of so many."""
    each = _least_memory(caches) / (all_cores or 1)
    steps = math.ceil(each / (256 << 20))
    size = _LEAST_FOR_A_THREAD if each <= _LEAST_FOR_A_THREAD / 2 else steps * 256 << 20
    return f"bandwidth/read/{format_bytes(size)}{'/threads=all' if all_cores else ''}"


def _least_memory(caches: Mapping[str, int]) -> int:
    return max(_LEAST_MEMORY, _TIMES_THE_CACHE * max(caches.values(), default=0))


def cache_levels(curve: Mapping[int, Result], caches: Mapping[str, int]) -> list[CacheLevel]:
    """Return a level for each of the caches, and memory; nothing if the curve misses a cache."""
    rates = {size: result.rates["bytes/s"] for size, result in sorted(curve.items())}
    reported = {name: caches[key] for key, name in _NAMES.items() if caches.get(key)}
    plateaus, below = {}, 0
    for name, size in reported.items():
        # Well past the level below, and not far: a virtual machine gets little of a shared L3.
        low, high = (2 * below, min(size / 2, 8 * below)) if below else (size / 4, size / 2)
        inside = [rate for footprint, rate in rates.items() if low <= footprint <= high]
        inside = inside or [
            rate for footprint, rate in rates.items() if below < footprint <= below + size
        ]
        if not inside:
            return []
        plateaus[name], below = median(inside), size
    if reported and (memory := memory_read(curve, caches)):
        plateaus["memory"] = memory.rates["bytes/s"]
    following = [*list(plateaus.values())[1:], math.inf]
    return [
        CacheLevel(name, reported.get(name), _end(rates, rate, after), rate)
        for (name, rate), after in zip(plateaus.items(), following, strict=False)
    ]


def _end(rates: Mapping[int, float], plateau: float, next_plateau: float) -> int | None:
    """Return the largest size whose rate is nearer to a level's than to the next level's."""
    if plateau < _LEAST_DROP * next_plateau:
        return None
    return max(size for size, rate in rates.items() if rate >= (plateau + next_plateau) / 2)
