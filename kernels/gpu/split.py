"""One product shared among a set of devices, by their speeds with all of them at work."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from itertools import accumulate, pairwise

from benchfleet.kernels.gpu.names import SHARE_OF
from benchfleet.kernels.harness import Sampler, Workload, wall_clock
from benchfleet.kernels.matmul.operands import Operands

Member = Callable[[Operands], Sampler]

_TILE = 128  # Rows. A share of whole tiles wastes no work in any back end.
_MAX_TRIALS = 5  # Splits to try, unless one is balanced sooner.
_BALANCED = 1.05  # The slowest device's time over the fastest's, in a split that is good enough.


def split_rows(rows: int, speeds: Sequence[float], multiple: int) -> list[slice]:
    """Split rows in proportion to the speeds. A device too slow for one `multiple` gets none."""
    units, edges = -(-rows // multiple), [0.0, *accumulate(speeds)]
    cuts = [min(rows, round(units * edge / edges[-1]) * multiple) for edge in edges]
    return [slice(*ends) for ends in pairwise(cuts)]


def prepare(operands: Operands, members: Mapping[str, Member], pool: Executor) -> Workload:
    """Find a balanced split. The first member runs on this thread, and the others in the pool."""
    rows = len(operands.a)
    multiple = min(_TILE, max(1, rows // (8 * len(members))))  # Eight or more for each member.

    def start(parts: Sequence[slice]) -> Callable[[], list[float]]:
        first, *rest = (
            member(Operands(operands.a[part], operands.b, operands.c[part]))
            if part.stop > part.start
            else _idle
            for member, part in zip(members.values(), parts, strict=True)
        )

        def run_all() -> list[float]:
            others = [pool.submit(sample, 1) for sample in rest]
            return [first(1), *(other.result() for other in others)]

        return run_all

    speeds = [1.0] * len(members)
    tried: list[tuple[float, list[slice]]] = []
    while len(members) > 1 and len(tried) < _MAX_TRIALS:
        if (parts := split_rows(rows, speeds, multiple)) in [split for _, split in tried]:
            break
        run_all = start(parts)
        run_all()  # Drivers compile, and map memory, at the first use.
        seconds = run_all()
        if not tried:  # Every member has a share of this one.
            operands.check()
        tried.append((max(seconds), parts))
        if max(seconds) <= _BALANCED * min(filter(None, seconds)):
            break
        sizes = (part.stop - part.start for part in parts)
        speeds = [size / (took or 1) for size, took in zip(sizes, seconds, strict=True)]
    _, best = min(tried, key=lambda trial: trial[0], default=(0, [slice(0, rows)]))
    sample = wall_clock(start(best))
    operands.c.fill(12345)  # Or the trials' result would pass for this split's.
    sample(1)
    operands.check()
    chosen = zip(members, best, strict=True)
    counters = {SHARE_OF + name: (part.stop - part.start) / rows for name, part in chosen}
    return Workload(sample, counters)


def _idle(repeats: int) -> float:
    return 0
