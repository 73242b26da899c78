"""Finds the cache levels in a bandwidth curve."""

import math
from collections.abc import Iterable, Mapping
from itertools import accumulate, combinations, pairwise
from statistics import median

from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import CacheLevel, Result

_MOST_LEVELS = 4  # Three caches and memory.
_LEAST_DROP = math.log(1.25)  # From one level to the next.
_LEAST_SPAN = 2  # A plateau's largest size over its smallest.
_PENALTY = 0.035  # For each level: the mean error, in log bandwidth, that it has to remove.
_LARGEST_L1, _BEYOND_CACHES = 192 << 10, 128 << 20  # Bytes, by which levels get their names.


def read_curve(results: Iterable[Result], core: str = "performance") -> dict[int, float]:
    """Return bytes/s by size, on one thread, from one node's results."""
    default = {"op": "read", "threads": 1, "core": core, "memory": "local"}
    return {
        result.params["bytes"]: result.rates["bytes/s"]
        for result in results
        if result.project == BUILT_IN and "bytes/s" in result.rates and "isa" not in result.params
        if default.items() <= result.params.items()
    }


def cache_levels(curve: Mapping[int, float]) -> list[CacheLevel]:
    """Return the staircase that fits best; nothing unless the curve runs from L1 to memory."""
    sizes = sorted(curve)
    if len(sizes) < 8 or sizes[0] > 16 << 10 or sizes[-1] < _BEYOND_CACHES:
        return []
    # A larger buffer is never truly faster: loop overhead or a disturbance slowed the smaller.
    heights = list(accumulate((math.log(curve[size]) for size in reversed(sizes)), max))[::-1]
    fits = {}
    for start, stop in combinations(range(len(sizes) + 1), 2):
        if sizes[stop - 1] >= _LEAST_SPAN * sizes[start]:
            level = median(heights[start:stop])
            fits[start, stop] = level, sum(abs(height - level) for height in heights[start:stop])

    def cost(steps: list[tuple[int, int]]) -> float:
        if any(step not in fits for step in steps):
            return math.inf
        if any(fits[high][0] - fits[low][0] < _LEAST_DROP for high, low in pairwise(steps)):
            return math.inf
        return sum(fits[step][1] for step in steps) / len(sizes) + _PENALTY * len(steps)

    cuts = (
        cut for count in range(_MOST_LEVELS) for cut in combinations(range(1, len(sizes)), count)
    )
    *caches, memory = min((list(pairwise((0, *cut, len(sizes)))) for cut in cuts), key=cost)
    # Some CPUs, such as AMD's, read from L2 as fast as from L1.
    merged = 0 < len(caches) < 3 and sizes[caches[0][1] - 1] > _LARGEST_L1
    names = ["L1 and L2", "L3"] if merged else ["L1", "L2", "L3"]
    levels = [
        CacheLevel(name, sizes[step[1] - 1], math.exp(fits[step][0]))
        for name, step in zip(names, caches, strict=False)
    ]
    return [*levels, CacheLevel("memory", None, math.exp(fits[memory][0]))]
