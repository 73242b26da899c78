"""Element types."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DType:
    """An element type. The kinds "bf" and "fp" are floats that vectors hold as bare bits."""

    kind: Literal["f", "s", "u", "bf", "fp"]
    bits: int

    def __str__(self) -> str:
        return f"{self.kind}{self.bits}"

    @property
    def size(self) -> int:
        return self.bits // 8

    @property
    def numpy(self) -> str:
        """NumPy's name for it. Those of bf16 and fp8 are known once ml_dtypes is imported."""
        special = {"bf": "bfloat16", "fp": "float8_e4m3fn"}
        return special.get(self.kind) or f"{self.kind.replace('s', 'i')}{self.size}"

    @property
    def lowest(self) -> int:
        """The least value of an integer type."""
        return -(1 << self.bits - 1) if self.kind == "s" else 0

    @property
    def highest(self) -> int:
        """The greatest value of an integer type."""
        return self.lowest + (1 << self.bits) - 1


F16, F32, F64 = DType("f", 16), DType("f", 32), DType("f", 64)
S8, S16, S32, S64 = DType("s", 8), DType("s", 16), DType("s", 32), DType("s", 64)
U8, U16, U32, U64 = DType("u", 8), DType("u", 16), DType("u", 32), DType("u", 64)
BF16, FP8 = DType("bf", 16), DType("fp", 8)  # fp8 is OCP's E4M3: up to ±448, with no infinity.
MASK = DType("u", 1)

# The names that cases use. A leading q marks a type whose values have a scale and a zero point.
DTYPES = {str(dtype): dtype for dtype in (FP8, BF16, F16, F32, F64, S8, S32, U8)}
DTYPES |= {"qs8": S8, "qu8": U8}
