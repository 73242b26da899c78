"""A matrix unit: registers that hold small matrices, and an instruction that multiplies them.

This is Intel's AMX. On any other target the registers are arrays on the stack, which is slow,
and serves to test the code that is built on them.
"""

import ctypes
import os
import sys
from dataclasses import dataclass

from llvmlite import ir

from benchfleet.kernels.vector.control import Int, loop
from benchfleet.kernels.vector.dtypes import S32, U8, DType
from benchfleet.kernels.vector.memory import Pointer, local_array
from benchfleet.kernels.vector.product import Product
from benchfleet.kernels.vector.target import Unsupported
from benchfleet.kernels.vector.trace import BYTE_POINTER, Ir, builder, call, lanes_of, target
from benchfleet.kernels.vector.vec import Vec

REGISTERS, ROWS, ROW_BYTES = 8, 16, 64
COLUMNS = ROW_BYTES // S32.size  # Of a register of totals.
# Palette 1, then the bytes in a row of each of 16 registers, then the rows in each.
_CONFIGURATION = [1, *[0] * 15, *[ROW_BYTES, 0] * 8, *[0] * 16, *[ROWS] * 8, *[0] * 8]
_SYS_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA = 158, 0x1023, 18  # Linux's, on x86_64.


def request_permission() -> None:
    """Ask Linux to let this process use AMX. Without that, its first use ends the process."""
    if sys.platform != "linux":
        raise Unsupported("AMX is used only on Linux")
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.syscall(_SYS_ARCH_PRCTL, _ARCH_REQ_XCOMP_PERM, _XFEATURE_XTILEDATA):
        raise Unsupported(f"Linux does not allow AMX: {os.strerror(ctypes.get_errno())}")


@dataclass(frozen=True)
class Matrix:
    """One register. Strides are in elements, from one row in memory to the next."""

    number: int
    stand_in: Pointer | None  # Its bytes, on a target that has no matrix unit.

    @classmethod
    def registers(cls) -> "list[Matrix]":
        """Set the unit up for the routine being traced, and return its registers."""
        if not target().has("amx"):
            return [cls(number, local_array(U8, ROWS * ROW_BYTES)) for number in range(REGISTERS)]
        configuration = local_array(U8, len(_CONFIGURATION))
        for offset, byte in enumerate(_CONFIGURATION):
            (configuration + offset).store(Vec.full(byte, U8, 1))
        _amx("ldtilecfg", configuration)
        return [cls(number, None) for number in range(REGISTERS)]

    def clear(self) -> None:
        if self.stand_in is None:
            _amx("tilezero", self)
            return
        for row in loop(0, ROWS):
            self._row(row, U8).store(Vec.full(0, U8, ROW_BYTES))

    def load(self, source: Pointer, stride: Int | int) -> None:
        if self.stand_in is None:
            _amx("tileloadd64", self, source, Int.of(stride) * source.dtype.size)
            return
        for row in loop(0, ROWS):
            self._row(row, U8).store((source + row * stride).view(U8).load(ROW_BYTES))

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
            for step in loop(0, ROWS):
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
