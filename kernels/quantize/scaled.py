"""Quantization that finds its own scales: one for each row, or for each block of 32 values.

A group's scale is its largest magnitude over the largest level, which is 127, or 7 in four bits.
"""

from functools import reduce

from benchfleet.kernels.elementwise import prefetch_ahead
from benchfleet.kernels.suite import BLOCK
from benchfleet.kernels.vector.arithmetic import at_least
from benchfleet.kernels.vector.control import Int, Var, loop, repeat, steps
from benchfleet.kernels.vector.convert import saturate, to_half, to_integer
from benchfleet.kernels.vector.dtypes import F16, F32, S8, S32, U8
from benchfleet.kernels.vector.memory import Pointer
from benchfleet.kernels.vector.reduce import fold, fold_each, spread
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import lanes_of
from benchfleet.kernels.vector.vec import Vec, join

_LEAST_MAGNITUDE = 1e-30  # A group of zeros counts as this large, so that its inverse is finite.


def largest_level(bits: int) -> int:
    return (1 << bits - 1) - 1


def magnitudes(x: Vec) -> Vec:
    """Return each |x| as an integer. Those are ordered alike, and have a faster maximum."""
    return x.view(S32) & S32.highest


def inverse_scale(largest: Vec, bits: int) -> Vec:
    return largest_level(bits) / at_least(largest.view(F32), _LEAST_MAGNITUDE)


def channel_routine(variant: str) -> Routine:
    """Return a routine that quantizes each row to s8, and finds the next row's scale meanwhile."""

    def body(repeats: Int, rows: Int, columns: Int, source: Int, result: Int, scales: Int) -> None:
        x, q, lanes = Pointer.at(source, F32), Pointer.at(result, S8), 4 * lanes_of(F32)
        zeros = Vec.full(0, S32, lanes)
        for _ in repeat(repeats):
            running = Var(zeros)
            for j, count in steps(columns * rows.at_most(1), lanes):
                running.value = at_least(running.value, magnitudes((x + j).load(lanes, count)))
            for i in loop(0, rows):
                largest = fold(running.value, at_least)
                (Pointer.at(scales, F32) + i).store(largest.view(F32) / largest_level(8))
                inverse, running.value = spread(inverse_scale(largest, 8), lanes), zeros
                row, following = i * columns, (i + 1).at_most(rows - 1) * columns
                for j, count in steps(columns, lanes):
                    if variant == "prefetching":
                        prefetch_ahead(x + following + j, lanes, level=2)
                    ahead = (x + following + j).load(lanes, count)
                    running.value = at_least(running.value, magnitudes(ahead))
                    levels = to_integer((x + row + j).load(lanes, count) * inverse)
                    (q + row + j).store(saturate(levels, S8), count)

    return Routine(f"quantize_channel_{variant}", body)


def block_routine(bits: int, variant: str) -> Routine:
    """Return a routine that quantizes blocks, as many at once as a register holds scales.

    In four bits, a block's byte j holds its value j plus 8, and above that value j + 16 plus 8.
    """

    def body(
        repeats: Int, blocks: Int, columns: Int, source: Int, result: Int, scales: Int
    ) -> None:
        x, q, lanes = Pointer.at(source, F32), Pointer.at(result, S8), lanes_of(F32)

        def levels(block: Int, inverse: Vec) -> Vec:
            whole = to_integer((x + block * BLOCK).load(BLOCK) * spread(inverse, BLOCK))
            if bits == 8:
                return whole
            low, high = whole.split(BLOCK // 2)
            return low + (high << 4) + 0x88

        def quantize(first: Int, count: int) -> None:
            loaded = ((x + (first + i) * BLOCK).load(BLOCK) for i in range(count))
            by_block = [reduce(at_least, magnitudes(block).split()) for block in loaded]
            largest = fold_each(by_block, at_least)
            scale = largest.view(F32) * (1 / largest_level(bits))
            (Pointer.at(scales, F16) + first).store(to_half(scale))
            inverses, size = inverse_scale(largest, bits).split(1), BLOCK * bits // 8
            together = min(count, max(1, lanes_of(S8) // size))  # Blocks that fill a register.
            for start in range(0, count, together):
                if variant == "prefetching":
                    prefetch_ahead(x + (first + start + count) * BLOCK, together * BLOCK, level=2)
                values = join(
                    [levels(first + i, inverses[i]) for i in range(start, start + together)]
                )
                place = q + (first + start) * size
                place.store(saturate(values, S8 if bits == 8 else U8).view(S8))

        for _ in repeat(repeats):
            for first in loop(0, blocks.round_down(lanes), lanes):
                quantize(first, lanes)
            for first in loop(blocks.round_down(lanes), blocks):
                quantize(first, 1)

    return Routine(f"quantize_q{bits}_{variant}", body)
