"""The quantize cases and their parameters."""

from dataclasses import dataclass
from math import prod

from benchfleet.kernels.case import BadCase, Case
from benchfleet.kernels.suite import BLOCK, BLOCK_BYTES, GPU_ELEMENTS, Cost, Suite, elementwise_cost

TYPES = {"quantize": "f32-u8", "dequantize": "u8-f32", "requantize": "s32-u8"}
SIZES = (32_768, 4_194_304)  # 160 KiB in all, which fits every L2; and 4 Mi elements.
CONVERSIONS = ("f32-bf16", "bf16-f32", "f32-fp8", "fp8-f32")
_PAIRS = [
    *TYPES.items(),
    *(("convert", dtypes) for dtypes in CONVERSIONS),
    *(("block", f"f32-{name}") for name in BLOCK_BYTES),
]
_MATRICES = ((32, 1024), (1024, 4096))  # As many elements as SIZES. A channel is a row.


@dataclass(frozen=True)
class Range:
    """A range maps the integers from `offset` up to the reals from `min` up, `step` apart."""

    min: float
    step: float
    offset: int = 0


BYTES = Range(-100, 200 / 255)
REQUANTIZE_IN = Range(-100, 200 / (2**32 - 1), offset=-(2**31))
REQUANTIZE_OUT = Range(-200, 500 / 255)


def _cost(case: Case, threads: int) -> Cost:
    count = prod(case.shape)
    if case.op == "block":
        written = count // BLOCK * BLOCK_BYTES[str(case.dtype).removeprefix("f32-")]
    elif case.op == "channel":
        written = count + 4 * case.shape[0]
    else:
        return elementwise_cost(case, threads)
    moved = 4 * count + written
    checking = 32 * case.shape[-1] if case.op == "channel" else 0  # Four f64 copies of a row.
    return Cost({"elements/s": count, "bytes/s": moved}, moved, moved + checking)


def _check_shape(case: Case) -> None:
    if case.op == "block" and case.shape[0] % BLOCK:
        raise BadCase(f"{case}: the size must be whole blocks of {BLOCK}")


SUITE = Suite(
    "quantize",
    cases=[
        *(Case("quantize", op, dtypes, (size,)) for op, dtypes in _PAIRS for size in SIZES),
        *(Case("quantize", "channel", "f32-s8", shape) for shape in _MATRICES),
    ],
    quick=[
        f"quantize/{op}/{dtypes}/{SIZES[-1]}{threads}"
        for op, dtypes in TYPES.items()
        for threads in ("", "/threads=all")
    ],
    on_gpu=[Case("quantize", op, TYPES[op], (GPU_ELEMENTS,)) for op in ("quantize", "dequantize")],
    threads=lambda _: (1, 4, "all"),
    cost=_cost,
    check_shape=_check_shape,
)
