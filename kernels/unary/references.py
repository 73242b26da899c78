"""What each unary operator must give, and the error allowed. The bounds are XNNPACK's."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.elementwise import Reference
from benchfleet.kernels.unary.cases import BYTE_CLAMP, QUANTIZED_IN, QUANTIZED_OUT, SLOPE
from benchfleet.kernels.vector.dtypes import DTYPES

EPS = 2.0**-23  # The machine epsilon of f32.
Pair = tuple[float, float]
_ALL: Pair = (-math.inf, math.inf)


@dataclass(frozen=True)
class Operator:
    exact: Callable[[Array], Array]
    f32: Pair = (0, 0)  # Absolute and relative error.
    f16: Pair = (0, 1e-3)
    domain_f32: Pair = _ALL
    domain_f16: Pair = _ALL
    specials: tuple[float, ...] = (math.nan, math.inf, -math.inf)  # Checked beside the domain.


def _gelu(x: Array) -> Array:
    erfc: Array = np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2))
    return x / 2 * erfc


_LOOSE: Pair = (5e-6, 1e-5)
_HALF: Pair = (1e-4, 5e-3)
_UPPER = (math.nan, math.inf)  # The specials without −∞, where the formula is ∞·0.
_OUT_OF_DOMAIN = (math.nan, math.inf, 0.0, -1.0, -math.inf)  # For operators on positive numbers.

OPERATORS = {
    "abs": Operator(np.abs),
    "neg": Operator(np.negative),
    "sqr": Operator(np.square),
    "floor": Operator(np.floor),
    "ceil": Operator(np.ceil),
    "trunc": Operator(np.trunc),
    "round": Operator(np.rint),
    "clamp": Operator(lambda x: np.clip(x, -1, 1)),
    "relu": Operator(lambda x: np.maximum(x, 0)),
    "convert": Operator(lambda x: x),
    "lrelu": Operator(lambda x: np.where(x < 0, x * SLOPE, x), f16=(1e-4, 1e-3)),
    "hswish": Operator(
        lambda x: x / 6 * np.clip(x + 3, 0, 6), _LOOSE, (1e-3, 1e-2), (-4, 4), (-4, 4), _UPPER
    ),
    "elu": Operator(lambda x: np.where(x < 0, np.expm1(x), x), _LOOSE, _HALF, (-20, 20), (-9, 9)),
    "sigmoid": Operator(lambda x: 1 / (1 + np.exp(-x)), _LOOSE, _HALF, (-125, 125), (-25, 25)),
    "tanh": Operator(np.tanh, (0, 4 * EPS), _HALF, (-10, 10), (-5, 5)),
    "sqrt": Operator(np.sqrt, (0, 2.5 * EPS), _HALF, (EPS, 1e6), (1e-3, 10), _OUT_OF_DOMAIN),
    "rsqrt": Operator(
        lambda x: 1 / np.sqrt(x), (0, 4 * EPS), _HALF, (EPS, 1e6), (1e-3, 10), _OUT_OF_DOMAIN
    ),
    "gelu": Operator(_gelu, (10 * EPS, 5 * EPS), domain_f32=(-10, 10), specials=_UPPER),
    "log": Operator(np.log, (2 * EPS, 6 * EPS), domain_f32=(EPS, 1000), specials=_OUT_OF_DOMAIN),
}


def reference(op: str, dtypes: str) -> Reference:
    source, result = dtypes.split("-")[0], dtypes.split("-")[-1]
    if source in BYTE_CLAMP:
        return Reference(lambda q: np.clip(q, *BYTE_CLAMP[source]))
    if result in QUANTIZED_OUT:
        return _to_quantized(source, result, SLOPE if op == "lrelu" else 1)
    operator = OPERATORS[op]
    bounds = operator.f16 if result == "f16" else operator.f32
    zero, scale = QUANTIZED_IN.get(source, (0, 1))
    return Reference(lambda x: operator.exact((x.astype(np.float64) - zero) * scale), *bounds)


def _to_quantized(source: str, result: str, slope: float) -> Reference:
    zero, scale = QUANTIZED_OUT[result]
    limits = DTYPES[result].lowest, DTYPES[result].highest
    if source not in QUANTIZED_IN:
        return Reference(
            lambda x: np.clip(np.rint(x.astype(np.float64) / scale) + zero, *limits),
            off_by_one=0.01,
        )
    zero_in, scale_in = QUANTIZED_IN[source]

    def exact(q: Array) -> Array:
        offset = q.astype(np.int64) - zero_in
        multiplier = np.rint(256 * scale_in / scale * np.where(offset < 0, slope, 1)).astype(int)
        rescaled: Array = np.clip(((offset * multiplier + 128) >> 8) + zero, *limits)
        return rescaled

    return Reference(exact)


def domain_inputs(op: str, dtypes: str, count: int = 1 << 14) -> Array:
    """Return every 8- or 16-bit value in the domain, or a sample of 32-bit ones, and specials."""
    source, operator = DTYPES[dtypes.split("-")[0]], OPERATORS[op]
    generator = np.random.default_rng(0)
    if source.bits < 32:
        values = np.arange(1 << source.bits).astype(f"u{source.size}").view(source.numpy)
    else:
        values = np.frombuffer(generator.bytes(4 * count), source.numpy)
    if source.kind != "f":
        return np.append(values, np.array([source.lowest, source.highest], source.numpy))
    low, high = operator.domain_f16 if source.bits == 16 else operator.domain_f32
    ordinary = generator.uniform(max(low, -300), min(high, 300), count)  # Past any byte's range.
    ties = np.arange(-300, 300) / 2
    values = np.concatenate([values, ordinary, ties], dtype=source.numpy)
    # NaN has no quantized value.
    specials = [x for x in operator.specials if not ("q" in dtypes and math.isnan(x))]
    inside = values[(values >= low) & (values <= high)]
    return np.concatenate([inside, specials], dtype=source.numpy)
