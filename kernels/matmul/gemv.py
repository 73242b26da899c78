"""A matrix times one column: dot products along k, since a tile would be mostly empty."""

from benchfleet.kernels.matmul.cases import result_type
from benchfleet.kernels.vector.control import Int, Var, loop, repeat, when
from benchfleet.kernels.vector.convert import to_half, widen
from benchfleet.kernels.vector.dtypes import F16, DType
from benchfleet.kernels.vector.memory import Pointer
from benchfleet.kernels.vector.product import Product
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import target
from benchfleet.kernels.vector.vec import Vec

_ROWS = 8  # Rows at once: enough independent totals to hide the multiply-add's latency.


def _sum_lanes(x: Vec) -> Vec:
    while x.lanes > 1:
        low, high = x.split(x.lanes // 2)
        x = low + high
    return x


def gemv_routine(dtype: DType) -> Routine:
    def body(repeats: Int, m: Int, k: Int, matrix: Int, column: Int, result: Int) -> None:
        product = Product.choose(target(), dtype, plain=True)
        a, b = Pointer.at(matrix, dtype), Pointer.at(column, dtype)
        whole = k.round_down(product.lanes)

        def dots(i: Int, rows: int) -> None:
            totals = [Var(Vec.full(0, product.total)) for _ in range(rows)]

            def step(p: Int, count: Int | None) -> None:
                right = widen((b + p).load(product.lanes, count), product.operand)
                for row, total in enumerate(totals):
                    left = (a + (i + row) * k + p).load(product.lanes, count)
                    total.value = product.add(total.value, widen(left, product.operand), right)

            for p in loop(0, whole, product.lanes):
                step(p, None)
            with when(whole < k):
                step(whole, k - whole)
            for row, total in enumerate(totals):
                dot = _sum_lanes(total.value)
                place = Pointer.at(result, result_type(dtype)) + i + row
                place.store(to_half(dot) if dtype == F16 else dot)

        for _ in repeat(repeats):
            for i in loop(0, m.round_down(_ROWS), _ROWS):
                dots(i, _ROWS)
            for i in loop(m.round_down(_ROWS), m):
                dots(i, 1)

    return Routine(f"gemv_{dtype}", body)
