"""The unary operators in NumPy, PyTorch and ONNX Runtime. Each gives None for one it lacks."""

import os
import warnings
from functools import partial

import numpy as np

from benchfleet.kernels.unary.cases import BYTE_CLAMP, QUANTIZED_IN, QUANTIZED_OUT, SLOPE

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before it loads.
import onnxruntime
import torch
from onnx import helper, numpy_helper

torch.set_num_threads(1)
warnings.filterwarnings("ignore", message=".*quantiz")
RENAMED = {"neg": "negative", "sqr": "square"}


def repeated(call, read=lambda last: None):
    def calls(repeats):
        for _ in range(repeats):
            last = call()
        return read(last) if repeats == 1 else None

    return calls


def with_numpy(op, dtypes, x, y):
    if "q" in dtypes:
        return None
    if op == "convert":
        less_zero = partial(np.subtract, x, 1, out=y, casting="unsafe")
        return repeated(less_zero if dtypes == "s32-f32" else partial(np.copyto, y, x, "unsafe"))
    bounds = {"clamp": BYTE_CLAMP.get(dtypes, (-1, 1)), "relu": (0,)}.get(op, ())
    name = (RENAMED | {"round": "rint", "relu": "maximum"}).get(op, op)
    function = np._core.umath.clip if op == "clamp" else getattr(np, name, None)
    return function and repeated(partial(function, x, *map(x.dtype.type, bounds), out=y))


def with_torch(op, dtypes, x, y):
    source, result = dtypes.split("-")[0], dtypes.split("-")[-1]
    x, y = torch.from_numpy(x), torch.from_numpy(y)
    if dtypes in ("f16-qs8", "qs8-f16", "s32-f32"):
        return None
    if source in QUANTIZED_IN:
        x = torch._make_per_tensor_quantized_tensor(x, *QUANTIZED_IN[source][::-1])
        if result == "f32":
            return repeated(x.dequantize, torch.Tensor.numpy)
    if result in QUANTIZED_OUT:
        out = QUANTIZED_OUT[result][::-1]
        call = partial(
            torch.quantize_per_tensor, x, *out, torch.qint8 if result == "qs8" else torch.quint8
        )
        if x.is_quantized:
            call = partial(
                torch.ops.quantized.leaky_relu, x, SLOPE if op == "lrelu" else 1, False, *out
            )
        return repeated(call, lambda last: last.int_repr().numpy())
    if op == "convert":
        return repeated(partial(y.copy_, x))
    extra = {"clamp": BYTE_CLAMP.get(dtypes, (-1, 1)), "relu": (0,), "lrelu": (SLOPE,), "sqr": (x,)}
    name = {"sqr": "mul", "relu": "clamp_min", "lrelu": "leaky_relu", "hswish": "hardswish"}.get(
        op, op
    )
    function = getattr(torch._C._nn, name, None) or getattr(torch, name)
    return repeated(partial(function, x, *extra.get(op, ()), out=y))


def onnx_steps(op, dtypes, x, y):
    """Return a model's steps, each as an operator, its constant inputs and its attributes."""
    source, result = dtypes.split("-")[0], dtypes.split("-")[-1]
    real = np.float16 if "f16" in dtypes else np.float32
    limits = BYTE_CLAMP.get(dtypes, (-1, 1)) if op == "clamp" else ()
    steps = {
        "sqr": [("Mul", ["x"], {})],
        "rsqrt": [("Sqrt", [], {}), ("Reciprocal", [], {})],
        "hswish": [("HardSwish", [], {})],
        "clamp": [("Clip", [x.dtype.type(limit) for limit in limits], {})],
        "lrelu": [("LeakyRelu", [], {"alpha": SLOPE})],
        "convert": [],
    }.get(op, [(op.title(), [], {})])
    if source == "s32":
        steps = [("Sub", [np.int32(1)], {})]
    elif source in QUANTIZED_IN:
        zero, scale = QUANTIZED_IN[source]
        steps.insert(0, ("DequantizeLinear", [real(scale), x.dtype.type(zero)], {}))
    if result in QUANTIZED_OUT:
        zero, scale = QUANTIZED_OUT[result]
        steps.append(("QuantizeLinear", [real(scale), y.dtype.type(zero)], {}))
    if op == "convert" and "q" not in dtypes:
        steps.append(("Cast", [], {"to": helper.np_dtype_to_tensor_dtype(y.dtype)}))
    return steps


def with_onnxruntime(op, dtypes, x, y):
    if op == "trunc":
        return None
    steps, nodes, constants = onnx_steps(op, dtypes, x, y), [], []
    names = ["x", *(f"t{i}" for i in range(len(steps) - 1)), "y"]
    for i, (operator, extras, attributes) in enumerate(steps):
        inputs = [names[i]]
        for extra in extras:
            inputs.append(extra if isinstance(extra, str) else f"c{len(constants)}")
            if not isinstance(extra, str):
                constants.append(numpy_helper.from_array(np.array(extra), inputs[-1]))
        nodes.append(helper.make_node(operator, inputs, [names[i + 1]], **attributes))
    ends = [
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(end.dtype), end.shape)]
        for name, end in (("x", x), ("y", y))
    ]
    graph = helper.make_graph(nodes, op, *ends, constants)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return repeated(lambda keep=y: session.run_with_iobinding(binding))


PEERS = {"NumPy": with_numpy, "PyTorch": with_torch, "ONNX Runtime": with_onnxruntime}
