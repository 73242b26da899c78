"""One product shared among a set of devices, by their speeds with all of them at work."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from benchfleet.kernels.gpu.names import SHARE_OF
from benchfleet.kernels.harness import Sampler, Workload, wall_clock
from benchfleet.kernels.matmul.operands import Operands

Member = Callable[[Operands], Sampler]

_TILE = 128  # Rows. A share of whole tiles wastes no work in any back end.
_MAX_TRIALS = 5  # Splits to try, unless one is balanced sooner.
_CALLS = 3  # In a trial, after one in which drivers compile and map memory.
_BALANCED = 1.05  # The slowest device's time over the fastest's, in a split that is good enough.


class _Trial(NamedTuple):
    parts: list[slice]
    seconds: float  # Of a whole call, with the waking of its threads.
    members_seconds: list[float]  # 0 for a member without rows.


def split_rows(rows: int, speeds: Sequence[float], multiple: int) -> list[slice]:
    """Split rows in proportion to the speeds. A device too slow for one `multiple` gets none."""
    units, edges = -(-rows // multiple), [0.0, *accumulate(speeds)]
    cuts = [min(rows, round(units * edge / edges[-1]) * multiple) for edge in edges]
    return [slice(*ends) for ends in pairwise(cuts)]


def prepare(operands: Operands, members: Mapping[str, Member], pool: Executor) -> Workload:
    """Find the fastest split. The first member with rows runs on this thread, and others pooled."""
    rows = len(operands.a)

    def start(parts: Sequence[slice]) -> Callable[[], list[float]]:
        working = {
            index: member(Operands(operands.a[part], operands.b, operands.c[part]))
            for index, (member, part) in enumerate(zip(members.values(), parts, strict=True))
            if part.stop > part.start
        }
        first, *rest = working.values()

        def run_all() -> list[float]:
            others = [pool.submit(sample, 1) for sample in rest]
            seconds = [first(1), *(other.result() for other in others)]
            by_member = dict(zip(working, seconds, strict=True))
            return [by_member.get(index, 0) for index in range(len(parts))]

        return run_all

    def trial(parts: list[slice]) -> _Trial:
        run_all, whole, each = start(parts), list[float](), list[list[float]]()
        for _ in range(1 + _CALLS):
            began = time.perf_counter()
            each.append(run_all())
            whole.append(max(time.perf_counter() - began, *each[-1]))
        return _Trial(parts, median(whole[1:]), list(map(median, zip(*each[1:], strict=True))))

    best = _search(trial, rows, len(members), operands.check)
    sample = wall_clock(start(best))
    operands.c.fill(12345)  # Or the trials' result would pass for this split's.
    sample(1)
    operands.check()
    chosen = zip(members, best, strict=True)
    counters = {SHARE_OF + name: (part.stop - part.start) / rows for name, part in chosen}
    return Workload(sample, counters)


def _search(
    trial: Callable[[list[slice]], _Trial], rows: int, members: int, check: Callable[[], None]
) -> list[slice]:
    if members == 1:
        return [slice(0, rows)]
    multiple = min(_TILE, max(1, rows // (8 * members)))  # Eight or more for each member.
    tried = [trial(split_rows(rows, [1] * members, multiple))]
    check()  # Every member had a share of that one.
    while len(tried) < _MAX_TRIALS:
        seconds = tried[-1].members_seconds
        parts = split_rows(rows, _speeds(tried[-1]), multiple)
        is_balanced = max(seconds) <= _BALANCED * min(filter(None, seconds))
        if is_balanced or parts in [earlier.parts for earlier in tried]:
            break
        tried.append(trial(parts))
    # Members share the host's memory and cores, so the fastest may do better without the others.
    speeds = _speeds(tried[-1])
    alone = [index == speeds.index(max(speeds)) for index in range(members)]
    tried.append(trial(split_rows(rows, alone, multiple)))
    return min(tried, key=lambda one: one.seconds).parts


def _speeds(trial: _Trial) -> list[float]:
    pairs = zip(trial.parts, trial.members_seconds, strict=True)
    return [(part.stop - part.start) / (seconds or 1) for part, seconds in pairs]
