"""How a language model's weights and activations are laid out for one target."""

from dataclasses import dataclass

import numpy as np

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.matmul.layout import MatrixLayout
from benchfleet.kernels.suite import BLOCK
from benchfleet.kernels.vector import matrix_unit
from benchfleet.kernels.vector.block_dot import BlockDot
from benchfleet.kernels.vector.dtypes import BF16, S8
from benchfleet.kernels.vector.target import Target

BITS = {"q4": 4, "q8": 8, "bf16": 16}  # Of a weight.
_FEW_TOKENS = {"q4": 24, "q8": 24, "bf16": 4}  # Up to here, vectors are as fast as a matrix unit.


@dataclass(frozen=True)
class WeightLayout:
    """A layout cuts the weights' rows into panels, and the tokens into strips.

    Both are a run of records, one for each block of 32 along k. A panel's record holds `width`
    right operands for each step, then each row's f16 scale. Four-bit steps share their bytes
    in twos. A strip's record has a part for each left operand: its steps, then for each of its
    tokens an f32 scale, then an s32 that cancels the weights' bias. bf16 has only the steps.
    """

    target: Target
    dot: BlockDot
    height: int  # The left operands in a tile.
    width: int  # The right operands in a tile.

    @classmethod
    def best(cls, target: Target, dtype: str, tokens: int) -> "WeightLayout":
        if target.has("amx") and tokens > _FEW_TOKENS[dtype]:
            return MatrixWeightLayout.of(target, dtype)
        dot = BlockDot.choose(target, BITS[dtype], several_tokens=tokens > 1)
        tallest = 8 if target.x86_bits == 512 else 4
        height = min(tallest, -(-tokens // dot.product.rows))
        return cls(target, dot, height, 4 if target.neon or height <= 2 else 2)

    def __str__(self) -> str:
        return f"{self.dot.bits}_bits_{self.strip_tokens}x{self.panel_rows}"

    @property
    def is_scaled(self) -> bool:
        return self.dot.bits < 16

    @property
    def columns(self) -> int:
        """Return the rows of weights in one right operand, which are columns of the result."""
        return self.dot.product.columns(self.target)

    @property
    def panel_rows(self) -> int:
        return self.width * self.columns

    @property
    def strip_tokens(self) -> int:
        return self.height * self.dot.product.rows

    @property
    def weight_bytes(self) -> int:
        """Return the size of a panel's record without its scales."""
        return self.panel_rows * BLOCK * self.dot.bits // 8

    @property
    def panel_record(self) -> int:
        return self.weight_bytes + 2 * self.panel_rows * self.is_scaled

    @property
    def activation_bytes(self) -> int:
        """Return the size of one left operand's steps in a strip's record."""
        return self.dot.product.rows * BLOCK * self.dot.product.operand.size

    @property
    def operand_record(self) -> int:
        """Return the size of one left operand's part of a strip's record."""
        return self.activation_bytes + 8 * self.dot.product.rows * self.is_scaled

    def pack(self, values: Array, scales: Array) -> Array:
        """Return the bytes of each panel, given whole panels of weights and their scales."""
        panels, blocks = len(values) // self.panel_rows, values.shape[1] // BLOCK
        cut = values.reshape(panels, self.panel_rows, blocks, -1, self.dot.product.depth)
        steps: Array = np.ascontiguousarray(cut.transpose(0, 2, 3, 1, 4)).view(np.uint8)
        steps = steps + np.uint8(self.dot.bias)
        if self.dot.bits == 4:
            steps = steps[:, :, ::2] | steps[:, :, 1::2] << 4
        parts = [steps.reshape(panels, blocks, -1)]
        if self.is_scaled:
            by_block = scales.reshape(panels, self.panel_rows, blocks).transpose(0, 2, 1)
            parts.append(np.ascontiguousarray(by_block).view(np.uint8))
        return np.concatenate(parts, axis=2).reshape(panels, -1)


@dataclass(frozen=True)
class MatrixWeightLayout(WeightLayout):
    """The layout for a matrix unit. A block's steps are the rows of a right operand."""

    @classmethod
    def of(cls, target: Target, dtype: str) -> "MatrixWeightLayout":
        if dtype == "bf16":
            return cls(target, BlockDot(16, MatrixLayout.PRODUCTS[BF16]), 2 * matrix_unit.ROWS, 2)
        # Scaled totals are kept in vector registers, which hold one matrix of them.
        dot = BlockDot(BITS[dtype], MatrixLayout.PRODUCTS[S8], bias=8 if dtype == "q4" else 0)
        return cls(target, dot, matrix_unit.ROWS, 1)

    @property
    def columns(self) -> int:
        return matrix_unit.COLUMNS
