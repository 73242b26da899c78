"""A matrix times one column: dot products along k, since a tile would be mostly empty."""

import operator

from benchfleet.kernels.matmul.cases import result_type
from benchfleet.kernels.vector.control import Int, Var, loop, repeat, steps
from benchfleet.kernels.vector.convert import to_half, widen
from benchfleet.kernels.vector.dtypes import F16, DType
from benchfleet.kernels.vector.memory import Pointer
from benchfleet.kernels.vector.product import Product
from benchfleet.kernels.vector.reduce import fold
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import target
from benchfleet.kernels.vector.vec import Vec

_ROWS = 8  # Rows at once: enough independent totals to hide the multiply-add's latency.


def gemv_routine(dtype: DType) -> Routine:
    def body(repeats: Int, m: Int, k: Int, matrix: Int, column: Int, result: Int) -> None:
        product = Product.choose(target(), dtype, plain=True)
        a, b = Pointer.at(matrix, dtype), Pointer.at(column, dtype)

        def dots(i: Int, rows: int) -> None:
            totals = [Var(Vec.full(0, product.total)) for _ in range(rows)]
            for p, count in steps(k, product.lanes):
                right = widen((b + p).load(product.lanes, count), product.operand)
                for row, total in enumerate(totals):
                    left = (a + (i + row) * k + p).load(product.lanes, count)
                    total.value = product.add(total.value, widen(left, product.operand), right)
            for row, total in enumerate(totals):
                dot = fold(total.value, operator.add)
                place = Pointer.at(result, result_type(dtype)) + i + row
                place.store(to_half(dot) if dtype == F16 else dot)

        for _ in repeat(repeats):
            for i in loop(0, m.round_down(_ROWS), _ROWS):
                dots(i, _ROWS)
            for i in loop(m.round_down(_ROWS), m):
                dots(i, 1)

    return Routine(f"gemv_{dtype}", body)
