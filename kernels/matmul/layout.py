"""How one element type is tiled and packed on one target."""

from dataclasses import dataclass

from benchfleet.kernels.vector.dtypes import DType
from benchfleet.kernels.vector.product import Product
from benchfleet.kernels.vector.target import Target

_STEPS = 4  # In one turn of the inner loop.


@dataclass(frozen=True)
class Layout:
    """C is cut into tiles that live in registers, and B into panels as wide as a tile.

    A packed panel holds, for each step along k, `width` right-hand operands. With a biased
    product, one more row follows: what each column's total starts from, to cancel the bias.
    """

    target: Target
    dtype: DType
    product: Product

    @classmethod
    def best(cls, target: Target, dtype: DType) -> "Layout":
        return cls(target, dtype, Product.choose(target, dtype))

    def __str__(self) -> str:
        return f"{self.dtype}_as_{self.product.operand}x{self.product.depth}"

    @property
    def height(self) -> int:
        """Left operands in a tile."""
        return self.product.tile(self.target)[0]

    @property
    def width(self) -> int:
        """Right operands in a tile."""
        return self.product.tile(self.target)[1]

    @property
    def columns(self) -> int:
        """The columns of C that one right operand feeds."""
        return self.product.columns(self.target)

    @property
    def tile_rows(self) -> int:
        return self.height * self.product.rows

    @property
    def tile_columns(self) -> int:
        return self.width * self.columns

    @property
    def turn(self) -> int:
        """The values of k in one turn of the inner loop. Packing pads k to a multiple."""
        return self.product.depth * max(_STEPS, self.product.steps_per_load(self.target))

    @property
    def a_as_is(self) -> bool:
        """Whether tiles can read A unpacked."""
        product = self.product
        return product.operand == self.dtype and product.rows == 1 and not product.biased

    @property
    def b_as_is(self) -> bool:
        return self.product.operand == self.dtype and self.product.depth == 1
