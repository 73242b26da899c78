"""The multiply-add at the heart of a matrix product, in each target's best form."""

from dataclasses import dataclass

from benchfleet.kernels.vector.arithmetic import fma
from benchfleet.kernels.vector.dtypes import BF16, F32, F64, S8, S16, S32, U32, DType
from benchfleet.kernels.vector.memory import Pointer
from benchfleet.kernels.vector.target import Target
from benchfleet.kernels.vector.trace import lanes_of, target
from benchfleet.kernels.vector.vec import Vec, native


@dataclass(frozen=True)
class Product:
    """One instruction adds, to each lane of a total, `depth` products of `operand` values.

    The right-hand operand holds `depth` consecutive k of one column, then of the next.
    """

    operand: DType
    total: DType
    depth: int = 1
    rows: int = 1  # 2 for ARM's smmla and bfmmla, whose total is two rows by two columns.
    biased: bool = False  # The left operand is unsigned: it holds its values plus 128.

    @classmethod
    def choose(cls, target: Target, dtype: DType, *, plain: bool = False) -> "Product":
        """`plain` asks for a form whose two operands are alike."""
        if dtype == BF16 and target.has("bf16") and not plain:
            return cls(BF16, F32, depth=4, rows=2)
        if dtype == BF16 and (target.has("bf16") or target.has("avx512bf16")):
            return cls(BF16, F32, depth=2)
        if dtype != S8:
            return cls(F64, F64) if dtype == F64 else cls(F32, F32)
        if target.has("i8mm") and not plain:
            return cls(S8, S32, depth=8, rows=2)
        if target.has("dotprod"):
            return cls(S8, S32, depth=4)
        if target.has_vnni and not plain:
            return cls(S8, S32, depth=4, biased=True)
        # x86's byte multiply-add without VNNI saturates at 16 bits, so it is not exact.
        return cls(S16, S32, depth=2 if target.x86_bits else 1)

    def columns(self, target: Target) -> int:
        """The columns of the result that one register of totals covers."""
        return target.lanes(self.total) // self.rows

    def tile(self, target: Target) -> tuple[int, int]:
        """How many left and right operands one step combines, leaving no register to spill."""
        if target.neon:  # 20 totals, 5 left operands that serve several steps, and 4 right.
            return 5, 4
        if target.level.registers == 32:
            return 6, 4
        fused = target.has("fma") and (self.total.kind == "f" or self.biased)
        return (6, 2) if fused else (4, 2)

    @property
    def lanes(self) -> int:
        """The elements in one operand."""
        return lanes_of(self.total) * self.depth // self.rows

    def steps_per_load(self, target: Target) -> int:
        """NEON multiplies by one lane of a register, so one load of A serves several steps."""
        return 16 // (self.operand.size * self.depth * self.rows) if target.neon else 1

    def left_operands(self, source: Pointer) -> list[Vec]:
        """The left operands of the next `steps_per_load` steps, each spread over a register."""
        if self.rows == 2:
            return [source.load(self.lanes)]
        group = self.operand if self.depth == 1 else S32
        loaded = source.view(group).load(self.steps_per_load(target()))
        spread = [loaded.shuffle([step] * lanes_of(self.total)) for step in range(loaded.lanes)]
        return [vector.view(self.operand) for vector in spread]

    def add(self, total: Vec, left: Vec, right: Vec) -> Vec:
        bits = target().x86_bits
        if self.operand == BF16:
            return self._add_bfloats(total, left, right)
        if self.total.kind == "f":
            return fma(left, right, total)
        if self.rows == 2:
            return native("aarch64.neon.smmla.v4i32.v16i8", S32, total, left, right)
        if self.depth == 4 and target().has("dotprod"):
            return native("aarch64.neon.sdot.v4i32.v16i8", S32, total, right, left)
        if self.biased and target().has_vnni:
            return native(f"x86.avx512.vpdpbusd.{bits}", S32, total, left, right)
        if self.depth == 2 and bits:
            name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[bits]
            return total + native(f"x86.{name}", S32, left, right)
        wide = left.cast(S32) & 0xFF if self.biased else left.cast(S32)
        products = wide * right.cast(S32)
        for k in range(self.depth):
            total = total + products.shuffle(range(k, products.lanes, self.depth))
        return total

    def _add_bfloats(self, total: Vec, left: Vec, right: Vec) -> Vec:
        if target().has("bf16"):
            if self.rows == 2:
                return native("aarch64.neon.bfmmla", F32, total, left, right)
            return native("aarch64.neon.bfdot.v4f32.v8bf16", F32, total, right, left)
        if target().has("avx512bf16"):
            return native(f"x86.avx512bf16.dpbf16ps.{target().x86_bits}", F32, total, right, left)
        # A bf16 is the upper half of an f32, so each of a pair widens where it lies.
        a, b = left.view(U32), right.view(U32)
        total = fma((a << 16).view(F32), (b << 16).view(F32), total)
        return fma((a & 0xFFFF0000).view(F32), (b & 0xFFFF0000).view(F32), total)

    def as_rows(self, totals: list[list[Vec]]) -> list[list[Vec]]:
        """A tile's totals, by left and right operand, as registers along rows of the result."""
        if self.rows == 1:
            return totals
        return [
            [
                first.shuffle(picks, second)
                for first, second in zip(total[::2], total[1::2], strict=True)
            ]
            for total in totals
            for picks in ((0, 1, 4, 5), (2, 3, 6, 7))
        ]
