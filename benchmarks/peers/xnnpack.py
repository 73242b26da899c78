"""XNNPACK's unary operators, through the C interface that ExecuTorch's wheel exports."""

import ctypes
from ctypes import byref, c_float, c_int32, c_size_t, c_void_p
from importlib.metadata import distribution

import numba

from benchfleet.kernels.unary.cases import BYTE_CLAMP, QUANTIZED_IN, QUANTIZED_OUT, SLOPE

FILE = distribution("executorch").locate_file("executorch/lib/libexecutorch_backend_xnnpack.so")
LIBRARY = ctypes.CDLL(str(FILE))
RUN = LIBRARY.xnn_run_operator
RUN.argtypes, RUN.restype = (c_size_t, c_size_t), ctypes.c_int
# In the order of xnn_unary_operator in xnnpack.h; and the values of xnn_datatype.
OPERATORS = "abs approxgelu round ceil clamp convert cos elu exp floor gelu hswish lrelu log neg"
OPERATORS += " rsqrt sigmoid sin sqrt sqr tanh"
TYPES = {"f32": 1, "f16": 2, "s8": 3, "qs8": 3, "u8": 4, "qu8": 4, "s32": 5}
PARAMETERS = {"clamp": (-1, 1), "relu": (0, float("inf")), "elu": (1,), "lrelu": (SLOPE,)}


class Quantization(ctypes.Structure):
    _fields_ = (("zero_point", c_int32), ("scale", c_float))


@numba.njit
def run(operator, repeats):
    for _ in range(repeats):
        RUN(operator, 0)


def prepare(op, dtypes, x, y):
    known, name = OPERATORS.split(), "clamp" if op == "relu" else op
    if name not in known:
        return None
    source, result = dtypes.split("-")[0], dtypes.split("-")[-1]
    parameters = (c_float * 2)(*BYTE_CLAMP.get(dtypes, PARAMETERS.get(op, ())))
    sides = QUANTIZED_IN.get(source, (0, 1)), QUANTIZED_OUT.get(result, (0, 1))
    operator, what = c_void_p(), (known.index(name), TYPES[source], TYPES[result], parameters, None)
    assert LIBRARY.xnn_initialize(None) == 0
    quantizations = (byref(Quantization(*side)) for side in sides)
    if LIBRARY.xnn_create_unary_elementwise_nc(*what, *quantizations, 0, byref(operator)):
        return None  # Not on this CPU.
    one_row = c_size_t(1), *[c_size_t(x.size)] * 3
    assert LIBRARY.xnn_reshape_unary_elementwise_nc(operator, *one_row, None) == 0
    arrays = c_void_p(x.ctypes.data), c_void_p(y.ctypes.data)
    assert LIBRARY.xnn_setup_unary_elementwise_nc(operator, *arrays) == 0
    return lambda repeats, keep=(x, y): run(operator.value, repeats)
