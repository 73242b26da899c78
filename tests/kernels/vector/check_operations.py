"""Checks the vector operations at the level set in the environment. Needs only NumPy and Numba."""

import numpy as np

from benchfleet.kernels.elementwise import Map, Reference, apply
from benchfleet.kernels.vector import arithmetic, convert
from benchfleet.kernels.vector.dtypes import F16, F32, S8, S16, U8

EPS = 2.0**-23
RANDOM = np.random.default_rng(1)
WORDS = np.arange(65536).astype(np.uint16)
HALVES = WORDS.view(np.float16)
SPECIALS = np.array([0, np.inf, -np.inf, 1e30, -1e30], np.float32)
# Every half, the ties between neighbours, and what lies just to either side of those.
TIES = (HALVES.astype(np.float32).view(np.uint32)[:, None] + np.uint32([0, 4095, 4096, 4097])).view(
    np.float32
)
SINGLES = np.concatenate([TIES.ravel(), SPECIALS, np.float32(np.arange(2049) * 2.0**-25)])
NUMBERS = SINGLES[~np.isnan(SINGLES)]
POSITIVE = np.append(np.float32(2 ** RANDOM.uniform(-60, 60, 5001)), np.float32([0, np.inf]))
MODERATE = np.float32(RANDOM.uniform(-120, 120, 5003))
EXP2 = (1, 0.660233972, 0.339766028)


def mantissa_times_power(x):
    mantissa, exponent = arithmetic.frexp(x)
    return arithmetic.clamp(mantissa, 0.75, 1.5) * arithmetic.exp2(exponent, EXP2)


CHECKS = {
    "widen": (lambda x: convert.widen(x, F32), HALVES, F32, lambda x: x, 0),
    "to_half": (convert.to_half, SINGLES, F16, lambda x: x, 0),
    "on_halves": (lambda x: convert.on_halves(arithmetic.floor, x), HALVES, F16, np.floor, 0),
    "nearest": (
        lambda x: convert.to_byte(x, S8, nearest=True),
        NUMBERS,
        S8,
        lambda x: np.rint(x).clip(-128, 127),
        0,
    ),
    "toward_zero": (
        lambda x: convert.to_byte(x, U8, nearest=False),
        NUMBERS,
        U8,
        lambda x: np.trunc(x).clip(0, 255),
        0,
    ),
    "saturate": (
        lambda x: convert.saturate(x, U8),
        WORDS.view(np.int16),
        U8,
        lambda x: x.clip(0, 255),
        0,
    ),
    "q15": (
        lambda x: arithmetic.multiply_q15(x, 183),
        WORDS.view(np.int16),
        S16,
        lambda x: (x * 183 + 2**14) // 2**15,
        0,
    ),
    "clamp": (lambda x: arithmetic.clamp(x, -1, 1), SINGLES, F32, lambda x: x.clip(-1, 1), 0),
    "divide": (lambda x: arithmetic.divide(3, x), MODERATE, F32, lambda x: 3 / x, EPS),
    "sqrt": (arithmetic.sqrt, POSITIVE, F32, np.sqrt, 2 * EPS),
    "rsqrt": (arithmetic.rsqrt, POSITIVE, F32, lambda x: x**-0.5, 4 * EPS),
    "exp2": (lambda x: arithmetic.exp2(x, EXP2), MODERATE, F32, np.exp2, 2.8e-3),
    "frexp": (mantissa_times_power, POSITIVE[:-2], F32, lambda x: x, 0),
}


def main():
    types = {"float16": F16, "float32": F32, "int16": S16}
    for name, (formula, inputs, result, exact, error) in CHECKS.items():
        print(name, flush=True)
        spec = Map(f"check_{name}", formula, types[inputs.dtype.name], result)
        reference = Reference(lambda x, exact=exact: exact(x.astype(np.float64)), relative=error)
        for count in (1, 37, len(inputs)):
            reference.check(inputs[-count:], apply(spec, inputs[-count:]))
    print("all passed")


if __name__ == "__main__":
    main()
