"""One product shared among a set of devices, by their speeds with all of them at work."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from itertools import accumulate, pairwise

from benchfleet.kernels.gpu.gemm import TILE
from benchfleet.kernels.gpu.names import SHARE_OF
from benchfleet.kernels.harness import Sampler, Workload, wall_clock
from benchfleet.kernels.matmul.operands import Operands

Member = Callable[[Operands], Sampler]

_TRIALS, _SETTLED = 5, 1.05  # The last member ends within that of the first.


def shares(rows: int, speeds: Sequence[float], multiple: int) -> list[slice]:
    """In proportion to the speeds. One that is too slow for a single multiple gets nothing."""
    units, edges = -(-rows // multiple), [0.0, *accumulate(speeds)]
    cuts = [min(rows, round(units * edge / edges[-1]) * multiple) for edge in edges]
    return [slice(*ends) for ends in pairwise(cuts)]


def prepare(operands: Operands, members: Mapping[str, Member], feeders: Executor) -> Workload:
    """The first member runs on this thread, and each of the others on one of the feeders."""
    rows = len(operands.a)
    multiple = min(TILE, max(1, rows // (8 * len(members))))

    def start(parts: Sequence[slice]) -> Callable[[], list[float]]:
        first, *rest = (
            member(Operands(operands.a[it], operands.b, operands.c[it]))
            if it.stop > it.start
            else _idle
            for member, it in zip(members.values(), parts, strict=True)
        )

        def once() -> list[float]:
            others = [feeders.submit(sample, 1) for sample in rest]
            return [first(1), *(it.result() for it in others)]

        return once

    speeds = [1.0] * len(members)
    tried: list[tuple[float, list[slice]]] = []
    while len(tried) < _TRIALS * bool(speeds[1:]):
        if (parts := shares(rows, speeds, multiple)) in [it for _, it in tried]:
            break
        once = start(parts)
        once()  # Drivers compile, and map memory, at the first use.
        seconds = once()
        if not tried:  # Every member has a share of this one.
            operands.check()
        tried.append((max(seconds), parts))
        if max(seconds) <= _SETTLED * min(filter(None, seconds)):
            break
        speeds = [
            (it.stop - it.start) / (took or 1) for it, took in zip(parts, seconds, strict=True)
        ]
    _, best = min(tried, key=lambda it: it[0], default=(0, [slice(0, rows)]))
    sample = wall_clock(start(best))
    operands.c.fill(12345)
    sample(1)
    operands.check()
    sizes = ((it.stop - it.start) / rows for it in best)
    return Workload(sample, {SHARE_OF + name: it for name, it in zip(members, sizes, strict=True)})


def _idle(repeats: int) -> float:
    return 0
