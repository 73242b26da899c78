"""The function being traced: where operations emit their IR, and for which target."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llvmlite import ir

from benchfleet.kernels.vector.dtypes import DType
from benchfleet.kernels.vector.target import Target

Ir = Any  # An llvmlite value, type or builder; llvmlite has no annotations.

I32, I64 = ir.IntType(32), ir.IntType(64)
BYTE_POINTER = ir.IntType(8).as_pointer()
_FLOATS = {16: ir.HalfType(), 32: ir.FloatType(), 64: ir.DoubleType()}


class _BFloatType(ir.Type):  # type: ignore[misc]
    """LLVM's bfloat, which llvmlite lacks. Only the intrinsics for bf16 take or return it."""

    def _to_string(self) -> str:
        return "bfloat"


BFLOAT = _BFloatType()

_current: ContextVar[tuple[Ir, Target]] = ContextVar("trace")


@contextmanager
def tracing(function: Ir, target: Target) -> Iterator[None]:
    token = _current.set((ir.IRBuilder(function.append_basic_block()), target))
    try:
        yield
    finally:
        _current.reset(token)


def builder() -> Ir:
    return _current.get()[0]


def target() -> Target:
    return _current.get()[1]


def lanes_of(dtype: DType) -> int:
    """How many elements fill one register."""
    return target().lanes(dtype)


def element_type(dtype: DType) -> Ir:
    return _FLOATS[dtype.bits] if dtype.kind == "f" else ir.IntType(dtype.bits)


def vector_type(dtype: DType, lanes: int) -> Ir:
    return ir.VectorType(element_type(dtype), lanes)


def suffix(dtype: DType, lanes: int) -> str:
    """How a vector type is spelt in the name of an overloaded LLVM intrinsic."""
    return f"v{lanes}{'f' if dtype.kind == 'f' else 'i'}{dtype.bits}"


def call(name: str, returns: Ir, arguments: Sequence[Ir]) -> Ir:
    """Call an LLVM intrinsic or a C library function."""
    module = builder().module
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return builder().call(function, arguments)


@contextmanager
def at_start() -> Iterator[None]:
    """Emit at the start of the function, outside every loop."""
    block = builder().block
    builder().position_at_start(builder().function.entry_basic_block)
    yield
    builder().position_at_end(block)


def stack_slot(kind: Ir) -> Ir:
    """A local variable. It sits at the function's start, where LLVM turns it into a register."""
    with at_start():
        return builder().alloca(kind)


def clobber_memory() -> None:
    """Emit nothing, which as far as the optimiser knows reads and writes all memory."""
    builder().asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)
