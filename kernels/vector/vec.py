"""`Vec`: a vector of any element type and any number of lanes, with Python's operators."""

import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from llvmlite import ir

from benchfleet.kernels.vector.dtypes import BF16, MASK, DType
from benchfleet.kernels.vector.trace import (
    BFLOAT,
    I32,
    Ir,
    at_start,
    builder,
    call,
    element_type,
    lanes_of,
    suffix,
    target,
    vector_type,
)


@dataclass(frozen=True, eq=False)
class Vec:
    """A vector wider than a register is allowed: LLVM spreads it over several."""

    ir: Ir
    dtype: DType

    @classmethod
    def full(cls, value: float, dtype: DType, lanes: int | None = None) -> "Vec":
        lanes = lanes or lanes_of(dtype)
        if dtype == BF16:  # The upper half of an f32.
            value = int.from_bytes(struct.pack(">f", value)[:2])
        element = element_type(dtype)(float(value) if dtype.kind == "f" else int(value))
        return cls(vector_type(dtype, lanes)([element] * lanes), dtype)

    @classmethod
    def of(cls, values: Sequence[float], dtype: DType) -> "Vec":
        """A constant whose lanes differ."""
        return cls(vector_type(dtype, len(values))(list(map(element_type(dtype), values))), dtype)

    @property
    def lanes(self) -> int:
        return int(self.ir.type.count)

    def like(self, value: "Vec | float") -> "Vec":
        """A number as a vector of this one's type."""
        return value if isinstance(value, Vec) else Vec.full(value, self.dtype, self.lanes)

    def _binary(self, other: "Vec | float", on_floats: str, on_integers: str) -> "Vec":
        emit = getattr(builder(), on_floats if self.dtype.kind == "f" else on_integers)
        return Vec(emit(self.ir, self.like(other).ir), self.dtype)

    def __add__(self, other: "Vec | float") -> "Vec":
        return self._binary(other, "fadd", "add")

    def __sub__(self, other: "Vec | float") -> "Vec":
        return self._binary(other, "fsub", "sub")

    def __rsub__(self, other: float) -> "Vec":
        return self.like(other) - self

    def __mul__(self, other: "Vec | float") -> "Vec":
        return self._binary(other, "fmul", "mul")

    def __truediv__(self, other: "Vec | float") -> "Vec":
        return Vec(builder().fdiv(self.ir, self.like(other).ir), self.dtype)

    def __rtruediv__(self, other: float) -> "Vec":
        return self.like(other) / self

    def __neg__(self) -> "Vec":
        return Vec(builder().fneg(self.ir), self.dtype)

    def __abs__(self) -> "Vec":
        return self.generic("fabs")

    def __and__(self, other: "Vec | int") -> "Vec":
        return Vec(builder().and_(self.ir, self.like(other).ir), self.dtype)

    def __xor__(self, other: "Vec | int") -> "Vec":
        return Vec(builder().xor(self.ir, self.like(other).ir), self.dtype)

    def __or__(self, other: "Vec | int") -> "Vec":
        return Vec(builder().or_(self.ir, self.like(other).ir), self.dtype)

    def __lshift__(self, bits: int) -> "Vec":
        return Vec(builder().shl(self.ir, self.like(bits).ir), self.dtype)

    def __rshift__(self, bits: int) -> "Vec":
        shift = builder().ashr if self.dtype.kind == "s" else builder().lshr
        return Vec(shift(self.ir, self.like(bits).ir), self.dtype)

    def _compare(self, operator: str, other: "Vec | float") -> "Vec":
        emit = {"f": "fcmp_ordered", "s": "icmp_signed", "u": "icmp_unsigned"}[self.dtype.kind]
        return Vec(getattr(builder(), emit)(operator, self.ir, self.like(other).ir), MASK)

    def __lt__(self, other: "Vec | float") -> "Vec":
        return self._compare("<", other)

    def __gt__(self, other: "Vec | float") -> "Vec":
        return self._compare(">", other)

    def equals(self, other: "Vec | float") -> "Vec":
        return self._compare("==", other)

    def is_nan(self) -> "Vec":
        return Vec(builder().fcmp_unordered("uno", self.ir, self.ir), MASK)

    def __bool__(self) -> bool:
        raise TypeError("a vector has no truth value while it is traced: use select()")

    def generic(self, name: str, *others: "Vec | float") -> "Vec":
        """Apply one of LLVM's portable intrinsics whose operands all have this type."""
        arguments = [self.ir, *(self.like(other).ir for other in others)]
        full_name = f"llvm.{name}.{suffix(self.dtype, self.lanes)}"
        return Vec(call(full_name, self.ir.type, arguments), self.dtype)

    def view(self, dtype: DType) -> "Vec":
        """The same bits as another type."""
        lanes = self.lanes * self.dtype.bits // dtype.bits
        return Vec(builder().bitcast(self.ir, vector_type(dtype, lanes)), dtype)

    def cast(self, dtype: DType) -> "Vec":
        """Convert as C does: integers wrap. `convert` has the rounding and saturating forms."""
        signed, wider = self.dtype.kind == "s", dtype.bits > self.dtype.bits
        if self.dtype.kind == "f":
            name = "fptosi" if dtype.kind != "f" else "fpext" if wider else "fptrunc"
        elif dtype.kind == "f":
            name = "sitofp" if signed else "uitofp"
        else:
            name = "trunc" if not wider else "sext" if signed else "zext"
        return Vec(getattr(builder(), name)(self.ir, vector_type(dtype, self.lanes)), dtype)

    def shuffle(self, indexes: Iterable[int], other: "Vec | None" = None) -> "Vec":
        """Pick lanes; those of `other` are numbered after this vector's."""
        picks = [I32(index) for index in indexes]
        second = self if other is None else other
        mask = ir.VectorType(I32, len(picks))(picks)
        return Vec(builder().shuffle_vector(self.ir, second.ir, mask), self.dtype)

    def split(self, lanes: int | None = None) -> "list[Vec]":
        """Pieces of so many lanes; by default, of one register each."""
        lanes = min(lanes or lanes_of(self.dtype), self.lanes)
        return [self.shuffle(range(at, at + lanes)) for at in range(0, self.lanes, lanes)]


def join(pieces: list[Vec]) -> Vec:
    """Concatenate a power-of-two number of equal vectors."""
    if len(pieces) == 1:
        return pieces[0]
    low, high = join(pieces[: len(pieces) // 2]), join(pieces[len(pieces) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)


def select(mask: Vec, chosen: Vec, otherwise: Vec | float) -> Vec:
    return Vec(builder().select(mask.ir, chosen.ir, chosen.like(otherwise).ir), chosen.dtype)


def per_register(operation: Callable[..., Vec], *operands: Vec) -> Vec:
    """Apply an operation that takes whole registers to vectors of several."""
    pieces = zip(*(operand.split() for operand in operands), strict=True)
    return join([operation(*piece) for piece in pieces])


def native(name: str, returns: DType, *arguments: Vec | Ir) -> Vec:
    """Call a target's own intrinsic, which returns one register."""

    def typed(x: Vec) -> Ir:
        return builder().bitcast(x.ir, ir.VectorType(BFLOAT, x.lanes)) if x.dtype == BF16 else x.ir

    values = [typed(argument) if isinstance(argument, Vec) else argument for argument in arguments]
    register = vector_type(returns, lanes_of(returns))
    declared = ir.VectorType(BFLOAT, register.count) if returns == BF16 else register
    return Vec(builder().bitcast(call(f"llvm.{name}", declared, values), register), returns)


def opaque(x: Vec) -> Vec:
    """The same register, with contents that the optimiser no longer knows. It costs nothing."""
    emit = builder()
    value = emit.extract_element(x.ir, I32(0)) if x.lanes == 1 else x.ir
    register = {"x86_64": "v", "riscv64": "f"}.get(target().level.arch, "w")
    constraint = "=r,0" if x.lanes == 1 and x.dtype.kind != "f" else f"={register},0"
    hidden = emit.asm(ir.FunctionType(value.type, [value.type]), "", constraint, [value], True)
    return Vec(emit.insert_element(x.ir, hidden, I32(0)) if x.lanes == 1 else hidden, x.dtype)


def opaque_constant(value: float, dtype: DType) -> Vec:
    """A register that is filled once, at the function's start, unknown to the optimiser."""
    with at_start():
        return opaque(Vec.full(value, dtype))
