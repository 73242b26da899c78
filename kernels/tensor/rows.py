"""Softmax and RMS norm of each row. A row is read from memory once, and then from a cache."""

import math
import operator
from dataclasses import dataclass

from benchfleet.kernels.tensor.cases import EPSILON
from benchfleet.kernels.unary.coefficients import EXP2_5
from benchfleet.kernels.vector.arithmetic import at_least, exp2, fma
from benchfleet.kernels.vector.control import Int, Var, loop, repeat, steps
from benchfleet.kernels.vector.dtypes import F32
from benchfleet.kernels.vector.memory import LINE, Pointer, drain
from benchfleet.kernels.vector.reduce import fold, spread
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import lanes_of
from benchfleet.kernels.vector.vec import Vec

_REGISTERS = 4  # Of a row in one iteration, each with a total of its own.


def exp(x: Vec) -> Vec:
    """Return eˣ for x ≤ 0. It is never under 2⁻¹⁰⁰, so that no quotient of it is denormal."""
    return exp2(at_least(x * math.log2(math.e), -100), EXP2_5)


def exponentiate(
    x: Pointer, y: Pointer, length: Int, ahead: tuple[Pointer, ...] = ()
) -> tuple[Vec, Vec]:
    """Write e^(x − largest) for a row, and return the largest and the sum, each in one lane.

    Meanwhile it prefetches rows of the same length from `ahead`.
    """
    lanes = _REGISTERS * lanes_of(F32)
    running, total = Var(Vec.full(-math.inf, F32, lanes)), Var(Vec.full(0, F32, lanes))
    for j, count in steps(length, lanes):
        running.value = at_least(running.value, (x + j).load(lanes, count, -math.inf))
    largest = fold(running.value, at_least)
    for j, count in steps(length, lanes):
        _prefetch(ahead, j, lanes)
        power = exp((x + j).load(lanes, count, -math.inf) - spread(largest, lanes))
        (y + j).store(power, count)
        total.value += power
    return largest, fold(total.value, operator.add)


def _prefetch(rows: tuple[Pointer, ...], start: Int, count: int) -> None:
    for row in rows:
        for offset in range(0, count, LINE // F32.size):
            (row + start + offset).prefetch(2)


@dataclass(frozen=True)
class _Row:
    x: Pointer
    y: Pointer
    length: Int
    extra: Pointer  # RMS norm's weights, or room for a row of softmax.
    variant: str

    @property
    def ahead(self) -> tuple[Pointer, ...]:
        """The next rows that this variant prefetches."""
        following = self.x + self.length, self.y + self.length
        return following[: {"plain": 0, "streaming": 1, "prefetching": 2}[self.variant]]

    def write(self, j: Int, values: Vec, count: Int | None) -> None:
        if self.variant == "streaming" and count is None:
            (self.y + j).stream(values)
        else:
            (self.y + j).store(values, count)


def _softmax(row: _Row) -> None:
    lanes, powers = _REGISTERS * lanes_of(F32), row.extra if row.variant == "streaming" else row.y
    _, total = exponentiate(row.x, powers, row.length, row.ahead)
    inverse = spread(1 / total, lanes)
    for j, count in steps(row.length, lanes):
        row.write(j, (powers + j).load(lanes, count) * inverse, count)


def _rmsnorm(row: _Row) -> None:
    lanes = _REGISTERS * lanes_of(F32)
    squares = Var(Vec.full(0, F32, lanes))
    for j, count in steps(row.length, lanes):
        values = (row.x + j).load(lanes, count)
        squares.value = fma(values, values, squares.value)
    mean = fold(squares.value, operator.add) / row.length.as_vector().cast(F32)
    inverse = spread(1 / (mean + EPSILON).generic("sqrt"), lanes)
    for j, count in steps(row.length, lanes):
        _prefetch(row.ahead, j, lanes)
        normalized = (row.x + j).load(lanes, count) * inverse
        row.write(j, normalized * (row.extra + j).load(lanes, count), count)


def rows_routine(op: str, variant: str) -> Routine:
    """Return the loop over the rows. The streaming variant needs rows of whole cache lines."""
    of_row = {"softmax": _softmax, "rmsnorm": _rmsnorm}[op]

    def body(repeats: Int, rows: Int, length: Int, source: Int, result: Int, extra: Int) -> None:
        for _ in repeat(repeats):
            for i in loop(0, rows):
                x, y = (Pointer.at(start, F32) + i * length for start in (source, result))
                of_row(_Row(x, y, length, Pointer.at(extra, F32), variant))
        if variant == "streaming":
            drain()

    return Routine(f"{op}_{variant}", body)
