"""The unary operators. A new one is a function, a row here, and its pair and reference."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from benchfleet.kernels.elementwise import Map
from benchfleet.kernels.unary import coefficients as fit
from benchfleet.kernels.unary.cases import BYTE_CLAMP, QUANTIZED_IN, QUANTIZED_OUT, SLOPE
from benchfleet.kernels.vector.arithmetic import (
    at_least,
    at_most,
    ceil,
    clamp,
    clamp_integers,
    divide,
    exp2,
    exp2_of_any,
    floor,
    fma,
    frexp,
    looks_up,
    multiply_q15,
    piecewise,
    polynomial,
    rough_divide,
    rough_rsqrt,
    round_even,
    rsqrt,
    sqrt,
    trunc,
    with_sign_of,
)
from benchfleet.kernels.vector.convert import on_halves, saturate, to_byte, to_half, widen
from benchfleet.kernels.vector.dtypes import DTYPES, F16, F32, S16, S32, U16
from benchfleet.kernels.vector.target import Target
from benchfleet.kernels.vector.vec import Vec, join, opaque, select

Formula = Callable[[Vec], Vec]

_LOG2_E = math.log2(math.e)
_MAX_EXPONENT = 125  # Within ± this, a power of two and its reciprocal are normal f32 numbers.
_HALF_ONE, _HALF_INFINITY, _HALF_SIGN = 0x3C00, 0x7C00, 0x8000  # Bit patterns of f16.


def _monic(coefficients: Sequence[float]) -> list[float]:
    """Scale a polynomial to lead with 1: its first step then leaves the multiplier free."""
    return [coefficient / coefficients[-1] for coefficient in coefficients]


def hswish(x: Vec) -> Vec:
    return x * clamp(fma(x, 1 / 6, 0.5), 0, 1)


def lrelu(x: Vec) -> Vec:
    return at_least(x, x * SLOPE)


def newton_sigmoid(x: Vec) -> Vec:
    return divide(1, exp2(clamp(x * -_LOG2_E, -_MAX_EXPONENT, _MAX_EXPONENT), fit.EXP2_4) + 1)


def sigmoid(x: Vec) -> Vec:
    one = 1 / fit.EXP2_4[-1]
    return one / (exp2_of_any(x * -_LOG2_E, _monic(fit.EXP2_4)) + one)


def rough_sigmoid(x: Vec) -> Vec:
    return rough_divide(1, exp2(clamp(x * -_LOG2_E, -_MAX_EXPONENT, _MAX_EXPONENT), fit.EXP2_2) + 1)


def tanh(x: Vec) -> Vec:
    """P ÷ Q is a constant plus a remainder over Q, which is one degree lower than P."""
    x, whole = clamp(x, -fit.TANH_LIMIT, fit.TANH_LIMIT), fit.TANH_P[-1] / fit.TANH_Q[-1]
    terms = zip(fit.TANH_P[:-1], fit.TANH_Q, strict=False)
    remainder = [(p - whole * q) / fit.TANH_Q[-1] for p, q in terms]
    return x * (polynomial(x * x, remainder) / polynomial(x * x, _monic(fit.TANH_Q)) + whole)


def piecewise_tanh(x: Vec) -> Vec:
    return with_sign_of(x, piecewise(abs(x), fit.TANH_PIECES, fit.TANH_STEP, centred=True))


def rough_tanh(x: Vec) -> Vec:
    x = clamp(x, -fit.ROUGH_TANH_LIMIT, fit.ROUGH_TANH_LIMIT)
    numerator = x * polynomial(x * x, fit.ROUGH_TANH_P)
    return rough_divide(numerator, polynomial(x * x, fit.ROUGH_TANH_Q))


def elu(x: Vec, coefficients: tuple[float, ...] = fit.EXP2_5) -> Vec:
    return select(x < 0, exp2(at_least(x * _LOG2_E, -_MAX_EXPONENT), coefficients) - 1, x)


def gelu(x: Vec) -> Vec:
    """Return x·Φ(x) as max(x, 0) − |x|·Φ(−|x|), since log Φ(−a) is close to a polynomial."""
    if looks_up():
        return at_least(x, 0) + piecewise(abs(x), fit.GELU_PIECES, fit.GELU_STEP, centred=False)
    a = at_most(abs(x), fit.GELU_LIMIT)
    return fma(-a, exp2(polynomial(a, fit.LOG2_TAIL), fit.EXP2_4), at_least(x, 0))


def log(x: Vec) -> Vec:
    mantissa, exponent = frexp(x)
    f = mantissa - 1
    return fma(exponent, math.log(2), f * polynomial(f, fit.LOG1P))


def clamp_half(x: Vec) -> Vec:
    """Clamp to ±1 on the bits, whose order is the magnitudes' order."""
    bits = x.view(U16)
    beyond = (bits & ~_HALF_SIGN) - (_HALF_ONE + 1) < _HALF_INFINITY - _HALF_ONE
    return select(beyond, bits & _HALF_SIGN | _HALF_ONE, bits).view(F16)


def blended_clamp(low: int, high: int) -> Formula:
    """Return a clamp that compares and blends. The bound is hidden, or LLVM would undo that."""

    def formula(q: Vec) -> Vec:
        bound = opaque(q.split()[0].like(high))
        return join([select(part > high, bound, at_least(part, low)) for part in q.split()])

    return formula


def rough_sqrt(x: Vec) -> Vec:
    """Return √x for a widened f16. The clamp keeps 0 and ∞ from giving 0·∞, which is NaN."""
    return x * clamp(rough_rsqrt(x), 2.0**-16, 2.0**16)


def from_quantized(dtype: str) -> Formula:
    zero, scale = QUANTIZED_IN[dtype]
    return lambda q: fma(widen(q, F32), scale, -zero * scale)


def to_quantized(dtype: str) -> Formula:
    zero, scale = QUANTIZED_OUT[dtype]
    return lambda x: to_byte(fma(widen(x, F32), 1 / scale, zero), DTYPES[dtype], nearest=True)


def requantized(dtype: str, slope: float) -> Formula:
    (zero_in, scale_in), (zero_out, scale_out) = QUANTIZED_IN[dtype], QUANTIZED_OUT[dtype]
    above, below = (round(256 * scale_in / scale_out * factor) for factor in (1, slope))

    def formula(q: Vec) -> Vec:
        offset = (q.cast(S16) - zero_in) << 7  # So that Q15's shift by 15 leaves a shift by 8.
        multiplier = select(offset < 0, offset.like(below), above)
        return saturate(multiply_q15(offset, multiplier) + zero_out, q.dtype)

    return formula


def from_s32(q: Vec) -> Vec:
    zero, _ = QUANTIZED_IN["s32"]
    return (at_least(q, S32.lowest + zero) - zero).cast(F32)  # Both round to −2³¹.


def _through_f32(formula: Formula) -> Formula:
    return lambda x: to_half(formula(widen(x, F32)))


# Operators that are as exact in f16 arithmetic as the f16 bounds ask.
_SIMPLE: dict[str, Formula] = {
    "sqr": lambda x: x * x,
    "floor": floor,
    "ceil": ceil,
    "trunc": trunc,
    "round": round_even,
    "hswish": hswish,
    "lrelu": lrelu,
}

FORMULAS: dict[tuple[str, str], Formula] = {
    **{(op, "f32"): formula for op, formula in _SIMPLE.items()},
    ("abs", "f32"): abs,
    ("neg", "f32"): lambda x: -x,
    ("sqrt", "f32"): sqrt,
    ("rsqrt", "f32"): rsqrt,
    ("sigmoid", "f32"): sigmoid,
    ("tanh", "f32"): tanh,
    ("elu", "f32"): elu,
    ("clamp", "f32"): lambda x: clamp(x, -1, 1),
    ("gelu", "f32"): gelu,
    ("log", "f32"): log,
    ("relu", "f32"): lambda x: at_least(x, 0),
    **{(op, "f16"): partial(on_halves, formula) for op, formula in _SIMPLE.items()},
    ("abs", "f16"): lambda x: (x.view(U16) & ~_HALF_SIGN).view(F16),
    ("neg", "f16"): lambda x: (x.view(U16) ^ _HALF_SIGN).view(F16),
    ("sqrt", "f16"): _through_f32(rough_sqrt),
    ("rsqrt", "f16"): _through_f32(rough_rsqrt),
    ("sigmoid", "f16"): _through_f32(rough_sigmoid),
    ("tanh", "f16"): _through_f32(rough_tanh),
    ("elu", "f16"): _through_f32(lambda x: elu(x, fit.EXP2_3)),
    ("clamp", "f16"): clamp_half,
    ("clamp", "s8"): lambda q: clamp_integers(q, *BYTE_CLAMP["s8"]),
    ("clamp", "u8"): lambda q: clamp_integers(q, *BYTE_CLAMP["u8"]),
    **{("lrelu", q8): requantized(q8, SLOPE) for q8 in QUANTIZED_OUT},
    **{("convert", f"{q8}-{q8}"): requantized(q8, 1) for q8 in QUANTIZED_OUT},
    **{("convert", f"{q8}-f32"): from_quantized(q8) for q8 in QUANTIZED_OUT},
    **{("convert", f"f32-{q8}"): to_quantized(q8) for q8 in QUANTIZED_OUT},
    ("convert", "f16-f32"): lambda x: widen(x, F32),
    ("convert", "f32-f16"): to_half,
    ("convert", "f16-qs8"): to_quantized("qs8"),
    ("convert", "qs8-f16"): lambda q: to_half(from_quantized("qs8")(q)),
    ("convert", "s32-f32"): from_s32,
}

# For AVX-512 on Intel, whose divider is slow, and which has one port for integer minima and maxima.
_SECOND_FORMS = {
    ("sigmoid", "f32"): newton_sigmoid,
    ("tanh", "f32"): piecewise_tanh,
    **{("clamp", dtype): blended_clamp(*bounds) for dtype, bounds in BYTE_CLAMP.items()},
}


@cache
def unary_map(op: str, dtypes: str) -> Map:
    names = dtypes.split("-")
    source, result = DTYPES[names[0]], DTYPES[names[-1]]
    return Map(f"unary_{op}_{'_'.join(names)}", FORMULAS[op, dtypes], source, result)


@cache
def unary_forms(op: str, dtypes: str, target: Target) -> list[Map]:
    """Return the maps that compute an operator on a target, of which any may be the fastest."""
    usual = unary_map(op, dtypes)
    if target.x86_bits == 512 and (formula := _SECOND_FORMS.get((op, dtypes))):
        return [usual, replace(usual, name=f"{usual.name}_second", formula=formula)]
    return [usual]
