"""The arithmetic of gemm: register tiles over one block, and the arithmetic peak."""

from dataclasses import dataclass

from benchfleet.kernels.matmul import matrix_tiles
from benchfleet.kernels.matmul.cases import PEAK_PRODUCTS
from benchfleet.kernels.matmul.layout import Layout, MatrixLayout
from benchfleet.kernels.vector.control import Int, Var, loop, when
from benchfleet.kernels.vector.dtypes import F32, S32
from benchfleet.kernels.vector.memory import LINE, Cursor, Pointer
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.trace import lanes_of
from benchfleet.kernels.vector.vec import Vec, opaque

_CHAINS = 12  # Independent totals: enough to keep every unit busy, and to fit in 16 registers.


@dataclass(frozen=True)
class _Block:
    """A block holds what its tiles share. Strides are in elements, for each row or value of k."""

    layout: Layout
    depth: Int
    lda: Int
    ldb: Int
    ldc: Int
    accumulate: Int

    def multiply(self, height: int, width: int, a: Pointer, b: Pointer) -> list[list[Vec]]:
        """Return a tile's totals, for each left operand and right operand."""
        product, layout = self.layout.product, self.layout
        zero = Vec.full(0, product.total)
        corrections = (b + self.depth * self.ldb).view(product.total)
        starts = [
            (corrections + j * zero.lanes).load() if product.biased else zero for j in range(width)
        ]
        totals = [[Var(start) for start in starts] for _ in range(height)]
        per_load = product.steps_per_load(layout.target)
        panel = Cursor(b)
        strips = [Cursor(a + self.lda * (row * product.rows)) for row in range(height)]
        for _ in loop(0, self.depth, layout.k_unroll):
            lefts: dict[int, list[Vec]] = {}
            for step in range(layout.k_unroll // product.depth):
                here = panel.here
                rights = [(here + j * product.lanes).load(product.lanes) for j in range(width)]
                for row in range(height):
                    if step % per_load == 0:
                        offset = step * product.depth * product.rows
                        lefts[row] = product.left_operands(strips[row].here + offset)
                    for total, right in zip(totals[row], rights, strict=True):
                        added = product.add(total.value, lefts[row][step % per_load], right)
                        total.value = opaque(added)  # Reordered, these would run out of registers.
                panel.advance(self.ldb * product.depth)
            for strip in strips:
                strip.advance(layout.k_unroll * product.rows)
        return [[total.value for total in row] for row in totals]

    def tile(
        self,
        shape: tuple[int, int],
        a: Pointer,
        b: Pointer,
        c: Pointer,
        rows: Int,
        count: Int | None,
    ) -> None:
        """Compute one tile of C. `rows` remain in C; `count` columns, if they may be too few."""
        product = self.layout.product
        for row in range(shape[0] * product.rows):
            for j in range(0, shape[1] * self.layout.columns, LINE // product.total.size):
                (c + self.ldc * row + j).prefetch(2)
        results = product.as_rows(self.multiply(*shape, a, b))
        places = [
            (row, c + self.ldc * row + j * vector.lanes, Var(vector))
            for row, vectors in enumerate(results)
            for j, vector in enumerate(vectors)
        ]
        # With two rows to an operand, the last row of the last tile may lie outside C.
        inside = len(results) - product.rows + 1

        def write(chosen: list[tuple[int, Pointer, Var]]) -> None:
            with when(self.accumulate > 0):
                for _, place, result in chosen:
                    result.value += place.load(count=count)
            for _, place, result in chosen:
                place.store(result.value, count)

        write([entry for entry in places if entry[0] < inside])
        if inside < len(results):
            with when(rows > inside):
                write([entry for entry in places if entry[0] >= inside])


def block_routine(layout: Layout) -> Routine:
    """Return C = A·B, or C += A·B, for a block of B in L2. `depth` is a multiple of `k_unroll`."""
    if isinstance(layout, MatrixLayout):
        return matrix_tiles.block_routine(layout)
    product, nr = layout.product, layout.tile_columns
    heights = [layout.height, *(height for height in (4, 2, 1) if height < layout.height)]
    narrowest = product.rows  # Right operands that make one register of a row of C.

    def body(
        m: Int,
        n: Int,
        depth: Int,
        a_address: Int,
        lda: Int,
        b_address: Int,
        ldb: Int,
        panel_stride: Int,
        c_address: Int,
        ldc: Int,
        accumulate: Int,
    ) -> None:
        block = _Block(layout, depth, lda, ldb, ldc, accumulate)
        b, panels = Pointer.at(b_address, product.operand), n // nr
        edge, last = panels * nr, b + panels * panel_stride

        def strip(height: int, i: Int) -> None:
            a = Pointer.at(a_address, product.operand) + i * lda
            c = Pointer.at(c_address, product.total) + i * ldc
            for panel in loop(0, panels):
                full = (height, layout.width)
                block.tile(full, a, b + panel * panel_stride, c + panel * nr, m - i, None)
            done = Int.of(0)
            if layout.width // 2 > narrowest:
                done = (n - edge).round_down(nr // 2)
                with when(done > 0):
                    block.tile((height, layout.width // 2), a, last, c + edge, m - i, None)
            for j in loop(done, n - edge, narrowest * layout.columns):
                right = last + j * product.depth
                block.tile((height, narrowest), a, right, c + edge + j, m - i, n - edge - j)

        start, padded = Int.of(0), (m + (product.rows - 1)).round_down(product.rows)
        for height in heights:
            stop = start + (padded - start).round_down(height * product.rows)
            for i in loop(start, stop, height * product.rows):
                strip(height, i)
            start = stop

    return Routine(f"block_{layout}", body)


def peak_routine(layout: Layout) -> Routine:
    """Return a routine of multiply-adds with no loads. It stores the totals, to be checked."""
    if isinstance(layout, MatrixLayout):
        return matrix_tiles.peak_routine(layout)
    product = layout.product

    def body(repeats: Int, result: Int) -> None:
        totals = [
            Var(opaque(Vec.full(0, product.total))) for _ in range(layout.height * layout.width)
        ]
        lanes = lanes_of(product.total)
        left = Var(Vec.full(1, product.operand, product.lanes))
        right = opaque(Vec.full(1, product.operand, product.lanes))
        for _ in loop(0, repeats * (PEAK_PRODUCTS // (len(totals) * lanes * product.depth))):
            for total in totals:
                left.value = opaque(left.value)  # Or the product would be computed once.
                total.value = product.add(total.value, left.value, right)
        for j, total in enumerate(totals):
            (Pointer.at(result, product.total) + j * lanes).store(total.value)

    return Routine(f"peak_{layout}", body)


def other_peak_routine(name: str) -> Routine:
    """Return a routine that counts to PEAK_PRODUCTS, by adding ones or quotients that are 1."""
    dtype = S32 if name == "add" else F32

    def body(repeats: Int, result: Int) -> None:
        totals = [Var(Vec.full(0, dtype)) for _ in range(_CHAINS)]
        # Some dividers finish early with a power of two.
        x, lanes = Var(Vec.full(1 if name == "add" else 1.2345, dtype)), lanes_of(dtype)
        divisor = opaque(x.value)
        for _ in loop(0, repeats * (PEAK_PRODUCTS // (_CHAINS * lanes))):
            for total in totals:
                x.value = opaque(x.value)
                total.value = opaque(
                    total.value + (x.value if name == "add" else x.value / divisor)
                )
        for j, total in enumerate(totals):
            (Pointer.at(result, F32) + j * lanes).store(total.value.cast(F32))

    return Routine(f"peak_{name}", body)
