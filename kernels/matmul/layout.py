"""How one element type is tiled and packed on one target."""

from dataclasses import dataclass
from typing import ClassVar

from benchfleet.kernels.vector import matrix_unit
from benchfleet.kernels.vector.dtypes import BF16, F32, S8, S32, DType
from benchfleet.kernels.vector.product import Product
from benchfleet.kernels.vector.target import Target

_STEPS = 4  # Steps along k in one iteration of the inner loop, at least.


@dataclass(frozen=True)
class Layout:
    """A layout cuts C into tiles that live in registers, and B into panels as wide as a tile.

    A packed panel holds, for each step along k, `width` right-hand operands. With a biased
    product, one more row follows: what each column's total starts from, to cancel the bias.
    """

    target: Target
    dtype: DType
    product: Product

    depth_bytes: ClassVar[int] = 2048  # The length of one row of A in a block.
    strips: ClassVar[int] = 8  # How many strips of A, each as tall as a tile, are packed at a time.

    @classmethod
    def best(cls, target: Target, dtype: DType) -> "Layout":
        if target.has("amx") and dtype in MatrixLayout.PRODUCTS:
            return MatrixLayout(target, dtype, MatrixLayout.PRODUCTS[dtype])
        return cls(target, dtype, Product.choose(target, dtype))

    def __str__(self) -> str:
        return f"{self.dtype}_as_{self.product.operand}x{self.product.depth}"

    @property
    def height(self) -> int:
        """Return the number of left operands in a tile."""
        return self.product.tile(self.target)[0]

    @property
    def width(self) -> int:
        """Return the number of right operands in a tile."""
        return self.product.tile(self.target)[1]

    @property
    def columns(self) -> int:
        """Return the number of columns of C that one right operand feeds."""
        return self.product.columns(self.target)

    @property
    def tile_rows(self) -> int:
        return self.height * self.product.rows

    @property
    def tile_columns(self) -> int:
        return self.width * self.columns

    @property
    def k_unroll(self) -> int:
        """Return how far one iteration of the inner loop advances k. Packing pads to a multiple."""
        return self.product.depth * max(_STEPS, self.product.steps_per_load(self.target))

    def reads_a_unpacked(self, m: int, n: int) -> bool:
        product = self.product
        return product.operand == self.dtype and product.rows == 1 and not product.biased

    @property
    def reads_b_unpacked(self) -> bool:
        return self.product.operand == self.dtype and self.product.depth == 1


@dataclass(frozen=True)
class MatrixLayout(Layout):
    """The layout for a matrix unit. Its operands are packed alike, and are whole matrices."""

    PRODUCTS: ClassVar = {S8: Product(S8, S32, depth=4), BF16: Product(BF16, F32, depth=2)}
    depth_bytes, strips = 1280, 1  # One strip then takes at most 40 KiB, and stays in L1.

    def __str__(self) -> str:
        return f"{self.dtype}_as_matrices"

    @property
    def height(self) -> int:
        return 2  # Four totals and two operands on each side fill the eight registers.

    @property
    def width(self) -> int:
        return 2

    @property
    def columns(self) -> int:
        return matrix_unit.COLUMNS

    @property
    def tile_rows(self) -> int:
        return self.height * matrix_unit.ROWS

    @property
    def k_unroll(self) -> int:
        return matrix_unit.ROW_BYTES // self.dtype.size

    def reads_a_unpacked(self, m: int, n: int) -> bool:
        """A register takes 16 rows, even where A has fewer left. Packing pays only with reuse."""
        return m % self.tile_rows == 0 and n <= 512
