"""The quantize cases and their parameters."""

from dataclasses import dataclass

from benchfleet.kernels.case import Case
from benchfleet.kernels.suite import GPU_ELEMENTS, Suite, elementwise_cost

TYPES = {"quantize": "f32-u8", "dequantize": "u8-f32", "requantize": "s32-u8"}
SIZES = (32_768, 4_194_304)  # 160 KiB in all, which fits every L2; and 4 Mi elements.


@dataclass(frozen=True)
class Range:
    """A range maps the integers from `offset` up to the reals from `min` up, `step` apart."""

    min: float
    step: float
    offset: int = 0


BYTES = Range(-100, 200 / 255)
REQUANTIZE_IN = Range(-100, 200 / (2**32 - 1), offset=-(2**31))
REQUANTIZE_OUT = Range(-200, 500 / 255)

SUITE = Suite(
    "quantize",
    cases=[Case("quantize", op, dtypes, (size,)) for op, dtypes in TYPES.items() for size in SIZES],
    quick=[
        f"quantize/{op}/{dtypes}/{SIZES[-1]}{threads}"
        for op, dtypes in TYPES.items()
        for threads in ("", "/threads=all")
    ],
    on_gpu=[Case("quantize", op, TYPES[op], (GPU_ELEMENTS,)) for op in ("quantize", "dequantize")],
    threads=lambda _: (1, 4, "all"),
    cost=elementwise_cost,
)
