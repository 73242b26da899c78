"""XNNPACK's unary operators, through the interface of February 2022 that Debian 12 has."""

import ctypes
from ctypes import c_float, c_int8, c_size_t, c_uint8, c_uint32, c_void_p

import numba

from benchfleet.kernels.unary.cases import BYTE_CLAMP, QUANTIZED_IN, QUANTIZED_OUT, SLOPE

for dependency in ("libcpuinfo.so", "libpthreadpool.so"):  # Debian's build does not name them.
    ctypes.CDLL(dependency, ctypes.RTLD_GLOBAL)
LIBRARY = ctypes.CDLL("libXNNPACK.so")
RUN = LIBRARY.xnn_run_operator
RUN.argtypes, RUN.restype = (c_size_t, c_size_t), ctypes.c_int
NAMES = {
    "neg": "negate",
    "sqr": "square",
    "sqrt": "square_root",
    "ceil": "ceiling",
    "trunc": "truncation",
    "round": "bankers_rounding",
    "hswish": "hardswish",
    "lrelu": "leaky_relu",
    "relu": "clamp",
}


@numba.njit
def run(operator, repeats):
    for _ in range(repeats):
        RUN(operator, 0)


def parameters(op, dtypes):
    source, result = dtypes.split("-")[0], dtypes.split("-")[-1]
    byte = c_int8 if "s8" in dtypes else c_uint8
    limits = (byte(-128), byte(127)) if byte is c_int8 else (byte(0), byte(255))
    zero_in, scale_in = QUANTIZED_IN.get(source, (0, 0))
    zero, scale = QUANTIZED_OUT.get(result, (0, 0))
    if op == "convert" and scale:
        return c_float(scale), byte(zero), *limits
    if op == "convert":
        return (c_float(scale_in), byte(zero_in)) if scale_in else ()
    if op == "lrelu" and scale:
        return c_float(SLOPE), byte(zero_in), c_float(scale_in), byte(zero), c_float(scale), *limits
    if dtypes in BYTE_CLAMP:
        return map(byte, BYTE_CLAMP[dtypes])
    floats = {"clamp": (-1, 1), "relu": (0, float("inf")), "elu": (1,), "lrelu": (SLOPE,)}
    return map(c_float, floats.get(op, ()))


def prepare(op, dtypes, x, y):
    name = f"{NAMES.get(op, op)}_nc_{dtypes.replace('-', '_')}"
    if not hasattr(LIBRARY, f"xnn_create_{name}"):
        return None
    operator, row = c_void_p(), [c_size_t(1)] * 3
    assert LIBRARY.xnn_initialize(None) == 0
    if getattr(LIBRARY, f"xnn_create_{name}")(
        *row, *parameters(op, dtypes), c_uint32(0), ctypes.byref(operator)
    ):
        return None  # Not on this CPU.
    arrays = c_void_p(x.ctypes.data), c_void_p(y.ctypes.data)
    assert getattr(LIBRARY, f"xnn_setup_{name}")(operator, c_size_t(x.size), *arrays, None) == 0
    return lambda repeats, keep=(x, y): run(operator.value, repeats)
