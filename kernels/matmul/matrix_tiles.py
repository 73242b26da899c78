"""The arithmetic of gemm on a matrix unit. Its routines take what those in tiles.py take."""

from itertools import product as pairs_of

from benchfleet.kernels.matmul.cases import PEAK_PRODUCTS
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.vector.control import Int, loop, when
from benchfleet.kernels.vector.matrix_unit import COLUMNS, ROWS, Matrix
from benchfleet.kernels.vector.memory import Cursor, Pointer, local_array
from benchfleet.kernels.vector.routine import Routine
from benchfleet.kernels.vector.vec import Vec


class _Tile:
    """The registers of one tile: its totals, by left and right operand, and those operands."""

    def __init__(self, layout: Layout) -> None:
        self.layout, registers = layout, iter(Matrix.registers())
        places = pairs_of(range(layout.height), range(layout.width))
        self.totals = {place: next(registers) for place in places}
        self.lefts = [next(registers) for _ in range(layout.height)]
        self.rights = [next(registers) for _ in range(layout.width)]

    def clear(self) -> None:
        for total in self.totals.values():
            total.clear()

    def step(
        self, a: Pointer, lda: Int | int, b: Pointer, ldb: Int | int, shape: tuple[int, int]
    ) -> None:
        """Add the products of so many left and right operands. The right leave A's strip in L1."""
        product = self.layout.product
        for i, j in pairs_of(*map(range, shape)):
            if j == 0:
                self.lefts[i].load(a + lda * (i * ROWS), lda)
            if i == 0:
                first = b + j * COLUMNS * product.depth
                self.rights[j].load(first, ldb * product.depth, once=True)
            self.totals[i, j].add_product(product, self.lefts[i], self.rights[j])

    def multiply(self) -> None:
        for (i, j), total in self.totals.items():
            total.add_product(self.layout.product, self.lefts[i], self.rights[j])

    def load(self, c: Pointer, ldc: Int | int) -> None:
        for (i, j), total in self.totals.items():
            total.load(c + ldc * (i * ROWS) + j * COLUMNS, ldc)

    def store(self, c: Pointer, ldc: Int | int) -> None:
        for (i, j), total in self.totals.items():
            total.store(c + ldc * (i * ROWS) + j * COLUMNS, ldc)


def block_routine(layout: Layout) -> Routine:
    """Return C = A·B, or C += A·B, for packed blocks. A has room for whole tiles of rows."""
    product, mr, nr = layout.product, layout.tile_rows, layout.tile_columns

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
        tile, edge = _Tile(layout), local_array(product.total, mr * nr)
        for i in loop(0, m, mr):
            a = Pointer.at(a_address, product.operand) + i * lda
            for j in loop(0, n, nr):
                b = Pointer.at(b_address, product.operand) + j // nr * panel_stride
                c = Pointer.at(c_address, product.total) + i * ldc + j
                rows, columns = (m - i).at_most(mr), (n - j).at_most(nr)
                whole = rows * columns // (mr * nr)  # 1, or 0 for a tile at an edge of C.
                tile.clear()
                with when(whole * accumulate > 0):
                    tile.load(c, ldc)
                # An edge with only one operand's rows or columns leaves the other operand out.
                tall, wide = (rows - 1) // ROWS, (columns - 1) // COLUMNS
                for height, width in pairs_of((1, 2), (1, 2)):
                    with when((tall * 2 + wide).equals(height * 2 + width - 3)):
                        next_tile = Cursor(c + nr)
                        for k in loop(0, depth, layout.k_unroll):
                            tile.step(a + k, lda, b + k * ldb, ldb, (height, width))
                            for _ in range(height):  # Its rows are fetched over 16 steps.
                                next_tile.here.prefetch(2)
                                (next_tile.here + COLUMNS).prefetch(2)
                                next_tile.advance(ldc)
                with when(whole > 0):
                    tile.store(c, ldc)
                with when(whole < 1):
                    tile.store(edge, nr)
                    for row in loop(0, rows):
                        place, totals = c + row * ldc, edge + row * nr
                        with when(accumulate > 0):
                            totals.store(totals.load(nr) + place.load(nr, columns))
                        place.store(totals.load(nr), columns)

    return Routine(f"block_{layout}", body)


def peak_routine(layout: Layout) -> Routine:
    """Return a routine of multiply-adds with no loads. It stores the totals, to be checked."""
    operand, nr = layout.product.operand, layout.tile_columns

    def body(repeats: Int, result: Int) -> None:
        tile, ones = _Tile(layout), local_array(operand, 2 * layout.k_unroll)
        ones.store(Vec.full(1, operand, 2 * layout.k_unroll))
        tile.step(ones, 0, ones, 0, (layout.height, layout.width))  # This loads the operands.
        tile.clear()
        for _ in loop(0, repeats * (PEAK_PRODUCTS // (layout.tile_rows * nr * layout.k_unroll))):
            tile.multiply()
        tile.store(Pointer.at(result, layout.product.total), nr)

    return Routine(f"peak_{layout}", body)
