"""PyTorch's own kernel for each GPU case, timed like ours: over copies of the data, as a graph."""

from functools import partial

import torch
from torch.nn import functional

from benchfleet.kernels.bandwidth.cases import GPU_MEMORY_COPY, array_bytes
from benchfleet.kernels.gpu.native import products
from benchfleet.kernels.tensor.cases import EPSILON, GROUP
from benchfleet.kernels.unary.cases import SLOPE
from benchfleet.kernels.unary.prepare_unary import lowest_input

_ATEN = torch.ops.aten
_TYPES = {"f32": torch.float32, "f16": torch.float16, "u8": torch.uint8}


def _convert(x, *, out):
    out.copy_(x)


def _rmsnorm(x, weights, *, out):
    functional.rms_norm(x.squeeze(-1), weights.shape, weights, EPSILON)


def _attention(queries, keys, values, *, out):
    functional.scaled_dot_product_attention(queries, keys, values, enable_gqa=True)


# Those whose name or arguments differ from ours. Each writes to `out`, if PyTorch lets it.
_FUNCTIONS = {
    "sqr": torch.square,
    "hswish": _ATEN.hardswish.out,
    "elu": _ATEN.elu.out,
    "gelu": _ATEN.gelu.out,
    "clamp": partial(torch.clamp, min=-1, max=1),
    "relu": partial(torch.clamp_min, min=0),  # What relu calls. With `out`, relu adds a copy.
    "lrelu": partial(_ATEN.leaky_relu.out, negative_slope=SLOPE),
    "softmax": partial(_ATEN._softmax.out, dim=1, half_to_float=False),
    "sum": partial(torch.sum, dim=1, keepdim=True),
    "rmsnorm": _rmsnorm,
    "attention": _attention,
    "copy": _convert,
    # PyTorch would take four kernels to quantize, so its bare conversion stands in for that.
    "quantize": _convert,
    "dequantize": _convert,
}


def sampler(case, card):
    if case.op == "gemm":
        return products.by_library(card, case)
    function, tensors = _FUNCTIONS.get(case.op) or getattr(torch, case.op), _tensors(case, card)
    in_cache = case.op == "copy" and case.shape[0] < GPU_MEMORY_COPY
    copies = [tensors] if in_cache else card.copies(*tensors)
    return card.sampler(*(partial(function, *inputs, out=out) for *inputs, out in copies))


def _tensors(case, card):
    """Return a case's inputs, and then its output."""
    names = (case.dtype or "f32").split("-")
    low = lowest_input(case.op) if case.suite == "unary" else 0

    def random(*shape, dtype=names[0]):
        return torch.empty(shape, device=card.device).uniform_(low, 10).to(_TYPES[dtype])

    if case.op == "attention":
        heads, tokens, size = case.shape
        keys, values = (random(1, heads // GROUP, tokens, size) / 10 for _ in range(2))
        return random(1, heads, 1, size), keys, values, random(1)
    shape = (array_bytes(case) // 4,) if case.op == "copy" else case.shape
    reduced = shape[0], 1, shape[-1]
    second = {"add": [reduced], "mul": [reduced], "rmsnorm": [shape[1:2]]}.get(case.op, [])
    out = random(*(reduced if case.op == "sum" else shape), dtype=names[-1])
    return random(*shape), *(random(*other) for other in second), out
