"""The 48 operator and type pairs, each at a size that fits L1 and one that fits L2."""

from dataclasses import replace

from benchfleet.kernels.case import Case
from benchfleet.kernels.suite import GPU_ELEMENTS, Suite, element_types, elementwise_cost

_FLOAT_OPS = "abs neg sqr sqrt rsqrt floor ceil trunc round hswish sigmoid tanh elu clamp lrelu"
_CONVERSIONS = (
    "f16-f32 f32-f16 f16-qs8 f32-qs8 f32-qu8 qs8-f16 qs8-f32 qu8-f32 qs8-qs8 qu8-qu8 s32-f32"
)
PAIRS = (
    *((op, dtype) for dtype in ("f32", "f16") for op in _FLOAT_OPS.split()),
    *((op, "f32") for op in ("gelu", "log", "relu")),
    *(("clamp", dtype) for dtype in ("s8", "u8")),
    *(("lrelu", dtype) for dtype in ("qs8", "qu8")),
    *(("convert", dtypes) for dtypes in _CONVERSIONS.split()),
)

# (zero point, scale) of a quantized input and of a quantized output.
QUANTIZED_IN = {"qs8": (1, 0.5), "qu8": (129, 0.5), "s32": (1, 1.0)}
QUANTIZED_OUT = {"qs8": (-1, 0.7), "qu8": (127, 0.7)}
SLOPE = 0.5  # lrelu's slope below zero.
BYTE_CLAMP = {"s8": (-1, 1), "u8": (0, 1)}  # ±1, as far as the type reaches.


def _sized(case: Case, cache_bytes: int) -> Case:
    per_element = sum(dtype.size for dtype in element_types(case))
    count = cache_bytes // per_element // 960 * 960  # 15·64: whole cache lines in every type.
    return replace(case, shape=(count,))


SUITE = Suite(
    "unary",
    cases=[_sized(Case("unary", *pair), kib << 10) for pair in PAIRS for kib in (32, 256)],
    quick=[
        *(f"unary/{op}/f32/3840" for op in ("sigmoid", "tanh", "clamp")),
        *(f"unary/{op}/f32/32640/threads=all" for op in ("sigmoid", "tanh", "clamp")),
    ],
    on_gpu=[
        Case("unary", op, dtype, (GPU_ELEMENTS,)) for op, dtype in PAIRS if dtype in ("f32", "f16")
    ],
    quick_on_gpu=[f"unary/sigmoid/f32/{GPU_ELEMENTS}"],
    threads=lambda _: (1, "all"),
    cost=elementwise_cost,
)
