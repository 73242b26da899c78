"""One new token's attention over an f16 cache of keys and values.

The threads share out the pages of the cache. Each weighs its values by its own softmax, and
leaves its largest score and its sum beside them, by which the threads' results are then merged.
"""

import math
from functools import cache, partial

from benchfleet.kernels.harness import Kernel
from benchfleet.kernels.tensor.cases import GROUP, PAGE
from benchfleet.kernels.tensor.rows import exp, exponentiate
from benchfleet.kernels.vector.arithmetic import at_least, fma
from benchfleet.kernels.vector.control import Int, Var, loop
from benchfleet.kernels.vector.convert import widen
from benchfleet.kernels.vector.dtypes import F16, F32
from benchfleet.kernels.vector.memory import LINE, Pointer
from benchfleet.kernels.vector.reduce import spread
from benchfleet.kernels.vector.routine import Routine, routine
from benchfleet.kernels.vector.threads import meet
from benchfleet.kernels.vector.trace import lanes_of, target
from benchfleet.kernels.vector.vec import Vec

PARTIAL_EXTRA = LINE // F32.size  # After a head's values: its largest score, its sum, and padding.
_PREFETCH = 4096  # How many elements a prefetch runs ahead of the loads.


def _tile_lanes() -> int:
    """Return a tile's width. With a row for each query, it takes half the registers."""
    return lanes_of(F32) * target().level.registers // 2 // GROUP


def _add_products(
    totals: list[Var],
    left: Pointer,
    left_stride: Int,
    right: Pointer,
    stride: Int | int,
    depth: Int | int,
    variant: str,
) -> None:
    """Add an f32 row for each query times `depth` rows of f16, to a tile."""
    lanes = _tile_lanes()
    for k in loop(0, depth):
        if variant == "prefetching":
            for offset in range(0, lanes, LINE // F16.size):
                (right + k * stride + _PREFETCH + offset).prefetch(2)
        row = widen((right + k * stride).load(lanes), F32)
        for query, total in enumerate(totals):
            total.value = fma((left + left_stride * query + k).broadcast(lanes), row, total.value)


def _attend(
    variant: str,
    tokens: Int,
    size: Int,
    query: Int,
    keys: Int,
    values: Int,
    scratch: Int,
    part: Int,
) -> None:
    """Write one group's weighted values for some whole pages, which may be none."""
    lanes, stride = _tile_lanes(), size + PARTIAL_EXTRA
    scores, out = Pointer.at(scratch, F32), Pointer.at(part, F32)
    scale = spread(1 / size.as_vector().cast(F32).generic("sqrt"), lanes)
    for page in loop(0, tokens, PAGE):
        for j in loop(0, PAGE, lanes):
            totals = [Var(Vec.full(0, F32, lanes)) for _ in range(GROUP)]
            transposed = Pointer.at(keys, F16) + page * size + j
            _add_products(totals, Pointer.at(query, F32), size, transposed, PAGE, size, variant)
            for i, total in enumerate(totals):
                (scores + tokens * i + page + j).store(total.value * scale)
    for head in loop(0, GROUP):
        row = scores + head * tokens
        for offset, figure in enumerate(exponentiate(row, row, tokens)):
            (out + head * stride + size + offset).store(figure)
        for j in loop(0, size, lanes):
            (out + head * stride + j).store(Vec.full(0, F32, lanes))
    for page in loop(0, tokens, PAGE):
        for j in loop(0, size, lanes):
            totals = [Var(Vec.full(0, F32, lanes)) for _ in range(GROUP)]
            rows = Pointer.at(values, F16) + page * size + j
            _add_products(totals, scores + page, tokens, rows, size, PAGE, variant)
            for i, total in enumerate(totals):
                place = out + stride * i + j
                place.store(place.load(lanes) + total.value)


@routine
def merge(size: Int, threads: Int, partials: Int, thread_stride: Int, result: Int) -> None:
    """Write one head's result from every thread's part of it."""
    first, lanes = Pointer.at(partials, F32), _tile_lanes()
    largest = Var(Vec.full(-math.inf, F32, lanes))
    for thread in loop(0, threads):
        of_thread = (first + thread * thread_stride + size).broadcast(lanes)
        largest.value = at_least(largest.value, of_thread)
    for j in loop(0, size, lanes):
        weighted, total = Var(Vec.full(0, F32, lanes)), Var(Vec.full(0, F32, lanes))
        for thread in loop(0, threads):
            part = first + thread * thread_stride
            factor = exp((part + size).broadcast(lanes) - largest.value)
            weighted.value = fma((part + j).load(lanes), factor, weighted.value)
            total.value = fma((part + size + 1).broadcast(lanes), factor, total.value)
        (Pointer.at(result, F32) + j).store(weighted.value / total.value)


@cache
def attention_kernel(variant: str) -> Kernel:
    attend = Routine(f"attend_{variant}", partial(_attend, variant))

    def attention(
        repeats: int,
        team: tuple[int, int, int],
        shape: tuple[int, int, int],
        private: tuple[int, int, int],
        shared: tuple[int, int, int],
    ) -> None:
        (barrier, threads, thread), (heads, tokens, size) = team, shape
        (keys, values, scratch), (queries, partials, result) = private, shared
        stride = size + PARTIAL_EXTRA
        for _ in range(repeats):
            for head in range(0, heads, GROUP):  # Addresses count bytes: 4 for f32, 2 for f16.
                cached = 2 * (head // GROUP) * tokens * size
                part = partials + 4 * (thread * heads + head) * stride
                query = queries + 4 * head * size
                attend(tokens, size, query, keys + cached, values + cached, scratch, part)
            meet(barrier, threads)
            for head in range(thread, heads, threads):
                first = partials + 4 * head * stride
                merge(size, threads, first, heads * stride, result + 4 * head * size)

    return Kernel(f"attention_{variant}", attention)
