"""Run-time integers, variables, loops and branches inside a traced function."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import ir

from benchfleet.kernels.vector.dtypes import S64
from benchfleet.kernels.vector.trace import I64, Ir, builder, clobber_memory, stack_slot
from benchfleet.kernels.vector.vec import Vec


@dataclass(frozen=True, eq=False)
class Int:
    """A 64-bit integer that is known only at run time: a length, an offset or an address."""

    ir: Ir

    @classmethod
    def of(cls, value: "Int | int") -> "Int":
        return value if isinstance(value, Int) else cls(I64(value))

    @classmethod
    def first_lane(cls, vector: Vec) -> "Int":
        return cls(builder().extract_element(vector.ir, I64(0)))

    def as_vector(self) -> Vec:
        """This integer in a vector of one lane."""
        return Vec(builder().insert_element(Vec.full(0, S64, 1).ir, self.ir, I64(0)), S64)

    def __add__(self, other: "Int | int") -> "Int":
        return Int(builder().add(self.ir, Int.of(other).ir))

    def __sub__(self, other: "Int | int") -> "Int":
        return Int(builder().sub(self.ir, Int.of(other).ir))

    def __mul__(self, other: "Int | int") -> "Int":
        return Int(builder().mul(self.ir, Int.of(other).ir))

    def __floordiv__(self, other: "Int | int") -> "Int":
        """For values that are not negative."""
        return Int(builder().udiv(self.ir, Int.of(other).ir))

    def __lt__(self, other: "Int | int") -> Ir:
        return builder().icmp_signed("<", self.ir, Int.of(other).ir)

    def __gt__(self, other: "Int | int") -> Ir:
        return builder().icmp_signed(">", self.ir, Int.of(other).ir)

    def equals(self, other: "Int | int") -> Ir:
        return builder().icmp_signed("==", self.ir, Int.of(other).ir)

    def at_most(self, limit: "Int | int") -> "Int":
        return Int(builder().select(self < limit, self.ir, Int.of(limit).ir))

    def at_least(self, limit: "Int | int") -> "Int":
        return Int(builder().select(self > limit, self.ir, Int.of(limit).ir))

    def round_down(self, multiple: int) -> "Int":
        return self // multiple * multiple


class Var:
    """A vector that changes from one turn of a loop to the next."""

    def __init__(self, initial: Vec) -> None:
        self._slot, self._dtype = stack_slot(initial.ir.type), initial.dtype
        self.value = initial

    @property
    def value(self) -> Vec:
        return Vec(builder().load(self._slot), self._dtype)

    @value.setter
    def value(self, new: Vec) -> None:
        builder().store(new.ir, self._slot)


def loop(start: Int | int, stop: Int | int, step: Int | int = 1) -> Iterator[Int]:
    """`range` at run time: the body of `for i in loop(...)` is traced once."""
    emit = builder()
    before, body, after = emit.block, emit.append_basic_block(), emit.append_basic_block()
    emit.cbranch(Int.of(start) < stop, body, after)
    emit.position_at_end(body)
    index = emit.phi(I64)
    index.add_incoming(Int.of(start).ir, before)
    yield Int(index)
    following = Int(emit.add(index, Int.of(step).ir, flags=["nsw"]))
    index.add_incoming(following.ir, emit.block)
    emit.cbranch(following < stop, body, after).set_metadata("llvm.loop", _leave_as_written())
    emit.position_at_end(after)


def steps(length: Int, lanes: int) -> Iterator[tuple[Int, Int | None]]:
    """Cover a length in vectors. Yield each one's offset and, for a last partial one, its count."""
    whole = length.round_down(lanes)
    for offset in loop(0, whole, lanes):
        yield offset, None
    with when(whole < length):
        yield whole, length - whole


def repeat(times: Int) -> Iterator[Int]:
    """A loop that does all its work on every turn, though each turn has the same effect."""
    for turn in loop(0, times):
        clobber_memory()
        yield turn


@contextmanager
def when(condition: Ir) -> Iterator[None]:
    """`if` at run time."""
    with builder().if_then(condition):
        yield


def _leave_as_written() -> Ir:
    """Loop metadata that turns off LLVM's own unrolling and vectorising."""
    module = builder().module
    hints = [["llvm.loop.unroll.disable"], ["llvm.loop.vectorize.enable", ir.IntType(1)(0)]]
    operands = [module.add_metadata(hint) for hint in hints]
    node = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, *operands)  # LLVM wants a loop's node to name itself first.
    return node
