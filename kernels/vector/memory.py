"""Loads and stores."""

from dataclasses import dataclass

from llvmlite import ir

from benchfleet.kernels.vector.control import Int, loop
from benchfleet.kernels.vector.dtypes import F32, MASK, DType
from benchfleet.kernels.vector.trace import (
    BYTE_POINTER,
    I32,
    I64,
    Ir,
    builder,
    call,
    element_type,
    lanes_of,
    stack_slot,
    suffix,
    target,
    vector_type,
)
from benchfleet.kernels.vector.vec import Vec

LINE = 64  # Bytes in a cache line. Apple's are 128: there, every other prefetch is redundant.


@dataclass(frozen=True, eq=False)
class Pointer:
    """The address of an array. Adding to it counts in elements."""

    ir: Ir
    dtype: DType

    @classmethod
    def at(cls, address: Int, dtype: DType) -> "Pointer":
        return cls(builder().inttoptr(address.ir, element_type(dtype).as_pointer()), dtype)

    def __add__(self, offset: Int | int) -> "Pointer":
        return Pointer(builder().gep(self.ir, [Int.of(offset).ir]), self.dtype)

    def view(self, dtype: DType) -> "Pointer":
        return Pointer(builder().bitcast(self.ir, element_type(dtype).as_pointer()), dtype)

    def _to_vector(self, lanes: int) -> Ir:
        return builder().bitcast(self.ir, vector_type(self.dtype, lanes).as_pointer())

    def load(self, lanes: int | None = None, count: Int | None = None, fill: float = 0) -> Vec:
        """A vector. With `count`, only so many elements are read, and the rest are `fill`."""
        lanes = lanes or lanes_of(self.dtype)
        if count is None:
            return Vec(builder().load(self._to_vector(lanes), align=self.dtype.size), self.dtype)
        rest = Vec.full(fill, self.dtype, lanes)
        if target().has("avx512bw"):
            name = f"llvm.masked.load.{suffix(self.dtype, lanes)}.p0"
            arguments = [self._to_vector(lanes), _first(count, lanes), rest.ir]
            return Vec(call(name, rest.ir.type, arguments), self.dtype)
        scratch = _on_stack(rest)
        _copy(self, scratch, count.at_most(lanes))
        return scratch.load(lanes)

    def store(self, value: Vec, count: Int | None = None) -> None:
        """Write a vector or, with `count`, only so many of its lanes."""
        destination = self._to_vector(value.lanes)
        if count is None:
            # In order of address, and x86 narrows to halves best straight into memory.
            pieces = value.split(lanes_of(F32) if _narrowed_on_x86(value) else None)
            for at, piece in enumerate(pieces):
                place = (self + at * piece.lanes)._to_vector(piece.lanes)
                builder().store(piece.ir, place, align=self.dtype.size)
        elif target().has("avx512bw"):
            name = f"llvm.masked.store.{suffix(self.dtype, value.lanes)}.p0"
            call(name, ir.VoidType(), [value.ir, destination, _first(count, value.lanes)])
        else:
            _copy(_on_stack(value), self, count.at_most(value.lanes))

    def stream(self, value: Vec) -> None:
        """Write past the caches, to an address aligned for the vector. `drain` must follow."""
        alignment = min(value.lanes, lanes_of(self.dtype)) * self.dtype.size
        store = builder().store(value.ir, self._to_vector(value.lanes), align=alignment)
        store.set_metadata("nontemporal", builder().module.add_metadata([I32(1)]))

    def broadcast(self, lanes: int | None = None) -> Vec:
        """One element, in every lane."""
        return self.load(1).shuffle([0] * (lanes or lanes_of(self.dtype)))

    def read(self) -> Int:
        """One 64-bit integer."""
        return Int(builder().load(self.ir))

    def write(self, value: Int) -> None:
        builder().store(value.ir, self.ir)

    def prefetch(self, level: int = 1) -> None:
        """Ask for this line in the cache of that level. Any address is allowed."""
        address = builder().bitcast(self.ir, BYTE_POINTER)
        call("llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(4 - level), I32(1)])


class Cursor:
    """A pointer that a loop moves along. It takes one register, whatever LLVM would prefer."""

    def __init__(self, start: Pointer) -> None:
        self._slot, self._dtype = stack_slot(I64), start.dtype
        builder().store(builder().ptrtoint(start.ir, I64), self._slot)

    @property
    def here(self) -> Pointer:
        return Pointer.at(Int(builder().load(self._slot)), self._dtype)

    def advance(self, count: Int | int) -> None:
        moved = Int(builder().load(self._slot)) + Int.of(count) * self._dtype.size
        hidden = builder().asm(ir.FunctionType(I64, [I64]), "", "=r,0", [moved.ir], True)
        builder().store(hidden, self._slot)


def local_array(dtype: DType, count: int) -> Pointer:
    """An array on the stack of the function being traced, aligned to a cache line."""
    slot = stack_slot(ir.ArrayType(element_type(dtype), count))
    slot.align = LINE
    return Pointer(slot, dtype).view(dtype)


def drain() -> None:
    """Wait until streamed stores are visible."""
    builder().fence("seq_cst")


def _narrowed_on_x86(value: Vec) -> bool:
    return bool(target().x86_bits) and getattr(value.ir, "opname", "") == "fptrunc"


def _first(count: Int, lanes: int) -> Ir:
    """A mask of the first `count` lanes."""
    name = f"llvm.get.active.lane.mask.{suffix(MASK, lanes)}.i32"
    bounded = builder().trunc(
        count.at_most(lanes).at_least(0).ir, I32
    )  # LLVM reads it as unsigned.
    return call(name, vector_type(MASK, lanes), [I32(0), bounded])


def _on_stack(value: Vec) -> Pointer:
    slot = builder().ptrtoint(stack_slot(value.ir.type), I64)
    scratch = Pointer.at(Int(slot), value.dtype)
    scratch.store(value)
    return scratch


def _copy(source: Pointer, destination: Pointer, count: Int) -> None:
    for index in loop(0, count):
        (destination + index).store((source + index).load(1))
