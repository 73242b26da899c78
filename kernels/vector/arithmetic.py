"""Arithmetic that has a portable form, and a faster one on some targets."""

import math
from collections.abc import Sequence

from llvmlite import ir

from benchfleet.kernels.vector.dtypes import F32, S16, S32
from benchfleet.kernels.vector.trace import I32, lanes_of, target
from benchfleet.kernels.vector.vec import Vec, native, opaque_constant, per_register, select

_ALL_LANES = ir.IntType(16)(-1)
_CURRENT_ROUNDING = I32(4)
_ROUNDER = 1.5 * 2**23  # Adding it leaves an f32's integer part in the low bits of the sum.


def fma(a: Vec, b: Vec | float, c: Vec | float) -> Vec:
    """a·b + c, rounded once where the target can."""
    return a.generic("fmuladd", b, c)


def polynomial(x: Vec, coefficients: Sequence[Vec | float]) -> Vec:
    """Horner's rule; the constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def looks_up() -> bool:
    """Whether `piecewise` is available: one instruction picks from a table of 32 in registers."""
    return target().x86_bits == 512


def piecewise(a: Vec, table: Sequence[Sequence[float]], step: float, *, centred: bool) -> Vec:
    """Evaluate one of 32 polynomials for f32 a ≥ 0: the one whose index is nearest to a ÷ step.

    The last serves all that is greater. `table` has a row for each power, the constant term first.
    A `centred` polynomial is in the distance from index · step.
    """
    a = at_most(a, (len(table[0]) - 1) * step)
    index = fma(a, 1 / step, _ROUNDER)
    x = fma(index - _ROUNDER, -step, a) if centred else a

    def pick(row: Sequence[float]) -> Vec:
        low, high = (Vec.of(half, F32) for half in (row[:16], row[16:]))
        name = "x86.avx512.vpermi2var.ps.512"
        return per_register(lambda index: native(name, F32, low, index.view(S32), high), index)

    return polynomial(x, list(map(pick, table)))


def with_sign_of(x: Vec, magnitude: Vec) -> Vec:
    """An f32 that is not negative, with the sign of x."""
    return (magnitude.view(S32) | x.view(S32) & S32.lowest).view(F32)


def at_least(x: Vec, bound: Vec | float) -> Vec:
    """max(x, bound). A NaN in x stays."""
    if x.dtype.kind == "f" and target().level.arch == "aarch64":
        return x.generic("maximum", bound)
    if _is_x86_singles(x):
        return _x86_extreme("max", x, bound)
    return select(x.like(bound) > x, x.like(bound), x)


def at_most(x: Vec, bound: Vec | float) -> Vec:
    """min(x, bound). A NaN in x stays."""
    if x.dtype.kind == "f" and target().level.arch == "aarch64":
        return x.generic("minimum", bound)
    if _is_x86_singles(x):
        return _x86_extreme("min", x, bound)
    return select(x.like(bound) < x, x.like(bound), x)


def clamp(x: Vec, low: float, high: float) -> Vec:
    return at_most(at_least(x, low), high)


def clamp_integers(x: Vec, low: int, high: int) -> Vec:
    """Clamp with one max and one min. If LLVM knew the bounds to be ±1, it would use masks."""
    bounds = [opaque_constant(bound, x.dtype) for bound in (low, high)]
    return per_register(lambda x: at_most(at_least(x, bounds[0]), bounds[1]), x)


def floor(x: Vec) -> Vec:
    return x.generic("floor")


def ceil(x: Vec) -> Vec:
    return x.generic("ceil")


def trunc(x: Vec) -> Vec:
    return x.generic("trunc")


def round_even(x: Vec) -> Vec:
    return x.generic("roundeven")


def rough_divide(a: Vec | float, b: Vec) -> Vec:
    """a ÷ b for f32, to 11 bits or more. `b` is finite and not 0."""
    if not target().x86_bits:
        return b.like(a) / b
    return _estimate("rcp", b) * a


def divide(a: Vec | float, b: Vec) -> Vec:
    """a ÷ b for f32, within one unit in the last place. `b` is finite and not 0."""
    if target().x86_bits != 512:  # Only there is the divider slower than a Newton step.
        return b.like(a) / b
    inverse = _estimate("rcp", b)
    quotient = inverse * a
    return fma(fma(-quotient, b, a), inverse, quotient)


def rough_rsqrt(x: Vec) -> Vec:
    """1 ÷ √x for f32, to 11 bits or more."""
    if target().neon:
        return _neon_rsqrt(x, steps=1)
    return _estimate("rsqrt", x) if target().x86_bits else 1 / x.generic("sqrt")


def rsqrt(x: Vec) -> Vec:
    """1 ÷ √x for f32, within 4 units in the last place. A denormal may count as 0."""
    if target().neon:
        return _neon_rsqrt(x, steps=2)
    if target().x86_bits < 256:
        return 1 / x.generic("sqrt")
    guess = _estimate("rsqrt", x)
    error = fma(x * guess, guess, -1)
    # At 0 and ∞ the step is not finite, and the guess is exact.
    return select(error < 1, fma(guess * -0.5, error, guess), guess)


def sqrt(x: Vec) -> Vec:
    """√x for f32, within 2 units in the last place."""
    if target().x86_bits != 512:
        return x.generic("sqrt")
    guess = _estimate("rsqrt", x)
    root = x * guess
    root = fma(fma(-root, root, x), guess * 0.5, root)
    # vfixupimm has a nibble for each class of input: 1 passes 0 (class 2) and +∞ (5) through.
    table = Vec.full(1 << 4 * 2 | 1 << 4 * 5, S32)
    name, tail = "x86.avx512.mask.fixupimm.ps.512", (I32(0), _ALL_LANES, _CURRENT_ROUNDING)
    return per_register(lambda root, x: native(name, F32, root, x, table, *tail), root, x)


def exp2(t: Vec, coefficients: Sequence[float]) -> Vec:
    """2^t for f32 t in [−126, 126], given a polynomial for 2^f on [0, 1]."""
    if target().x86_bits == 512:
        power = polynomial(_avx512("reduce", t, I32(9)), coefficients)  # 9: t − floor(t)
        return _avx512("scalef", power, t)
    whole = floor(t)
    power = polynomial(t - whole, coefficients)
    return power * ((whole + (_ROUNDER + 127)).view(S32) << 23).view(F32)


def exp2_of_any(t: Vec, coefficients: Sequence[float]) -> Vec:
    """2^t for any f32 t. Past ±125, it may be as for ±125."""
    return exp2(t if target().x86_bits == 512 else clamp(t, -125, 125), coefficients)


def frexp(x: Vec) -> tuple[Vec, Vec]:
    """f32 (m, e) with x = m·2^e and m in [0.75, 1.5), for x that is not denormal.

    For 0, ∞, NaN and negative x, log(m) + e is the logarithm: −∞, ∞, NaN and NaN.
    """
    if target().x86_bits == 512:
        mantissa = _avx512("getmant", x, I32(0b1011))  # NaN if negative; the interval above.
        return mantissa, _avx512("getexp", x) - _avx512("getexp", mantissa)
    bits = x.view(S32)
    exponent = (bits - 0x3F400000) >> 23  # The bits of 0.75.
    special = select(x.equals(0), x.like(-math.inf), select(x > 0, x, math.nan))
    ordinary = (x > 0) & (x < math.inf)
    return (bits - (exponent << 23)).view(F32), select(ordinary, exponent.cast(F32), special)


def multiply_q15(a: Vec, b: Vec | int) -> Vec:
    """(a·b + 2¹⁴) >> 15 for s16, unless both are −2¹⁵."""
    b = a.like(b)
    name = {
        128: "x86.ssse3.pmul.hr.sw.128",
        256: "x86.avx2.pmul.hr.sw",
        512: "x86.avx512.pmul.hr.sw.512",
    }.get(target().x86_bits, "aarch64.neon.sqrdmulh.v8i16" if target().neon else None)
    if name is None:
        return ((a.cast(S32) * b.cast(S32) + (1 << 14)) >> 15).cast(S16)
    return per_register(lambda a, b: native(name, S16, a, b), a, b)


def _is_x86_singles(x: Vec) -> bool:
    return bool(target().x86_bits) and x.dtype == F32 and x.lanes >= lanes_of(F32)


def _x86_extreme(which: str, x: Vec, bound: Vec | float) -> Vec:
    """x86's own "min" or "max". From a select, LLVM may make a compare and a blend instead."""
    bits = target().x86_bits
    name = {128: "sse.{}.ps", 256: "avx.{}.ps.256", 512: "avx512.{}.ps.512"}[bits].format(which)
    tail = (_CURRENT_ROUNDING,) if bits == 512 else ()
    return per_register(lambda a, b: native(f"x86.{name}", F32, a, b, *tail), x.like(bound), x)


def _estimate(function: str, x: Vec) -> Vec:
    """x86's estimate of "rcp" or "rsqrt": 14 bits with AVX-512, else 11."""
    if target().x86_bits == 512:
        name = f"x86.avx512.{function}14.ps.512"
        return per_register(lambda x: native(name, F32, x, x, _ALL_LANES), x)
    name = f"x86.avx.{function}.ps.256" if target().x86_bits == 256 else f"x86.sse.{function}.ps"
    return per_register(lambda x: native(name, F32, x), x)


def _avx512(instruction: str, x: Vec, second: Vec | ir.Constant | None = None) -> Vec:
    """An unmasked AVX-512 f32 instruction with an optional second operand or immediate."""
    name = f"x86.avx512.mask.{instruction}.ps.512"
    tail = (_ALL_LANES, _CURRENT_ROUNDING)
    if isinstance(second, Vec):
        return per_register(lambda x, y: native(name, F32, x, y, x, *tail), x, second)
    immediate = () if second is None else (second,)
    return per_register(lambda x: native(name, F32, x, *immediate, x, *tail), x)


def _neon_rsqrt(x: Vec, steps: int) -> Vec:
    def refine(x: Vec) -> Vec:
        guess = native("aarch64.neon.frsqrte.v4f32", F32, x)
        for _ in range(steps):  # frsqrts takes 0·∞ as 0, which keeps 0 and ∞ right.
            guess = guess * native("aarch64.neon.frsqrts.v4f32", F32, guess * guess, x)
        return guess

    return per_register(refine, x)
