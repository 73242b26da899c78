"""A matrix unit: registers that hold small matrices, and an instruction that multiplies them.

This is Intel's AMX. On any other target the registers are arrays on the stack, which is slow,
and serves to test the code that is built on them.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from llvmlite import ir

from benchfleet.kernels.vector.control import Int, loop
from benchfleet.kernels.vector.dtypes import S32, U8, DType
from benchfleet.kernels.vector.memory import Pointer, local_array
from benchfleet.kernels.vector.product import Product
from benchfleet.kernels.vector.trace import BYTE_POINTER, Ir, builder, call, lanes_of, target
from benchfleet.kernels.vector.vec import Vec

ROWS, ROW_BYTES = 16, 64
COLUMNS = ROW_BYTES // S32.size  # Of a register of totals.
WHOLE = ROWS, ROW_BYTES  # The largest shape of a register.
_SYS_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA = 158, 0x1023, 18  # Linux's, on x86_64.


def request_permission() -> str | None:
    """Ask Linux for AMX, whose first use otherwise ends the process. Return why not, if refused."""
    if sys.platform != "linux":
        return "AMX is used only on Linux"
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.syscall(_SYS_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA):
        return f"Linux does not allow AMX: {os.strerror(ctypes.get_errno())}"
    return None


@dataclass(frozen=True)
class Matrix:
    """One register. Strides are in elements, from one row in memory to the next."""

    number: int
    rows: int
    row_bytes: int
    stand_in: Pointer | None  # Its bytes, on a target that has no matrix unit.

    @classmethod
    def registers(cls, shapes: Sequence[tuple[int, int]] = (WHOLE,) * 8) -> "list[Matrix]":
        """Set the unit up for the routine being traced, and return its eight registers."""
        if not target().has("amx"):
            return [
                cls(number, *shape, local_array(U8, ROWS * ROW_BYTES))
                for number, shape in enumerate(shapes)
            ]
        rows, row_bytes = zip(*shapes, strict=True)
        settings = struct.pack("<B15x8H16x8B8x", 1, *row_bytes, *rows)  # The 1 is the palette.
        configuration = local_array(U8, len(settings))
        for offset, byte in enumerate(settings):
            (configuration + offset).store(Vec.full(byte, U8, 1))
        _amx("ldtilecfg", configuration)
        return [cls(number, *shape, None) for number, shape in enumerate(shapes)]

    def clear(self) -> None:
        if self.stand_in is None:
            _amx("tilezero", self)
            return
        for row in loop(0, ROWS):
            self._row(row, U8).store(Vec.full(0, U8, ROW_BYTES))

    def load(self, source: Pointer, stride: Int | int, *, once: bool = False) -> None:
        """Load rows. Those that are needed only `once` do not push other data out of L1."""
        if self.stand_in is None:
            name = "tileloaddt164" if once else "tileloadd64"
            _amx(name, self, source, Int.of(stride) * source.dtype.size)
            return
        for row in loop(0, self.rows):
            self._row(row, U8).store((source + row * stride).view(U8).load(self.row_bytes))

    def store(self, destination: Pointer, stride: Int | int) -> None:
        if self.stand_in is None:
            _amx("tilestored64", self, destination, Int.of(stride) * destination.dtype.size)
            return
        for row in loop(0, ROWS):
            (destination + row * stride).view(U8).store(self._row(row, U8).load(ROW_BYTES))

    def add_product(self, product: Product, left: "Matrix", right: "Matrix") -> None:
        """Add left · right. A row of `right` is one right operand of `product`, 16 columns wide."""
        if self.stand_in is None:
            _amx("tdpbssd" if product.total == S32 else "tdpbf16ps", self, left, right)
            return
        for row in loop(0, ROWS):
            for step in loop(0, right.rows):
                spread = (left._row(row, S32) + step).broadcast().view(product.operand)
                for column in range(0, COLUMNS, lanes_of(S32)):
                    total = self._row(row, product.total) + column
                    operand = (right._row(step, S32) + column).load().view(product.operand)
                    total.store(product.add(total.load(), spread, operand))

    def _row(self, row: Int, dtype: DType) -> Pointer:
        assert self.stand_in is not None
        return (self.stand_in + row * ROW_BYTES).view(dtype)


def _amx(name: str, *arguments: Matrix | Pointer | Int) -> None:
    def operand(argument: Matrix | Pointer | Int) -> Ir:
        if isinstance(argument, Matrix):
            return ir.IntType(8)(argument.number)
        is_pointer = isinstance(argument, Pointer)
        return builder().bitcast(argument.ir, BYTE_POINTER) if is_pointer else argument.ir

    call(f"llvm.x86.{name}", ir.VoidType(), list(map(operand, arguments)))
