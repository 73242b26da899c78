"""The unary and quantize suites on a device."""

from dataclasses import replace

import numpy as np

from benchfleet.kernels.buffers import Array, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.elementwise import Reference
from benchfleet.kernels.gpu import geometry
from benchfleet.kernels.gpu.device import Device
from benchfleet.kernels.harness import Sampler, WrongResult
from benchfleet.kernels.quantize import prepare_quantize as quantize
from benchfleet.kernels.quantize.cases import BYTES
from benchfleet.kernels.suite import element_types
from benchfleet.kernels.unary import references
from benchfleet.kernels.unary.cases import SLOPE
from benchfleet.kernels.unary.prepare_unary import lowest_input
from benchfleet.kernels.unary.references import EPS

FORMULAS = {
    "abs": "abs(x)",
    "neg": "-x",
    "sqr": "x * x",
    "sqrt": "sqrt(x)",
    "rsqrt": "inverseSqrt(x)",
    "floor": "floor(x)",
    "ceil": "ceil(x)",
    "trunc": "trunc(x)",
    "round": "round(x)",
    "hswish": "x * saturate(x * (1.0 / 6.0) + 0.5)",
    "sigmoid": "1.0 / (1.0 + exp(min(-x, 80.0 * one)))",
    "tanh": "tanh(clamp(x, -10.0 * one, 10.0 * one))",  # Metal's overflows further out.
    "elu": "select(x, exp(min(x, zero)) - 1.0, x < zero)",
    "clamp": "clamp(x, -one, one)",
    "lrelu": f"select(x, x * {SLOPE}, x < zero)",
    "gelu": f"max(x, zero) - abs(x) * tail(abs(x) * {0.5**0.5})",
    "log": "log(x)",
    "relu": "max(x, zero)",
    "quantize": f"clamp((x - ({BYTES.min})) * {1 / BYTES.step}, zero, 255.0 * one)",
    "dequantize": f"x * {BYTES.step} + ({BYTES.min})",
    "copy": "x",
}
# Elements in a packet; its type in and out; and the step from one to the other.
_PACKETS = {
    "f32": (4, "vec4f", "vec4f", "f(packet)"),
    "f16": (8, "vec4u", "vec4u", "vec4u(on_halves(packet.xy), on_halves(packet.zw))"),
    "f32-u8": (4, "vec4f", "u32", "to_bytes(f(packet))"),
    "u8-f32": (4, "u32", "vec4f", "f(from_bytes(packet))"),
}
# Absolute and relative error in f32, where WGSL promises less than the CPU's bound.
WGSL_BOUNDS = {
    "sqr": (0, EPS),  # A product may be rounded either way.
    "sqrt": (0, 4.5 * EPS),
    "tanh": (1e-5, 1e-5),
    "gelu": (5e-6, 1e-5),
    "log": (4 * EPS, 6 * EPS),
    "dequantize": (400 * EPS, 0),
}
_PERIOD = 65_537  # The input repeats, so that the reference need not run on all of it.


def apply(device: Device, op: str, dtypes: str, inputs: Array, outputs: Array) -> Sampler:
    count, source, result, step = _PACKETS[dtypes]
    dispatch = geometry.elementwise([-(-inputs.size // count)], device.limits)
    x, y = device.upload(inputs), device.allocate(outputs.nbytes)
    text = {"source": source, "result": result, "step": step, "formula": FORMULAS[op]}
    return device.compute(device.launch("map", dispatch, x, y, **text), y, outputs)


def _reference(case: Case) -> Reference:
    """Return the CPU's reference with WGSL's bounds, which let a subnormal result flush to zero."""
    if case.suite == "quantize":
        plain = quantize.REFERENCES[str(case.dtype)]
    else:
        plain = references.reference(case.op, str(case.dtype))
    if plain.off_by_one:
        return plain
    absolute, relative = WGSL_BOUNDS.get(case.op, (0, 0))
    tiny = float(np.finfo(element_types(case)[1].numpy).tiny)
    absolute, relative = max(absolute, plain.absolute, tiny), max(relative, plain.relative)
    return replace(plain, absolute=absolute, relative=relative)


def _defined(inputs: Array, reference: Reference) -> Array:
    """Drop the inputs whose result WGSL leaves open: NaN, infinite, subnormal or overflowing."""
    kind = np.finfo(inputs.dtype)
    with np.errstate(all="ignore"):
        normal = np.isfinite(inputs) & ((inputs == 0) | (np.abs(inputs) >= kind.tiny))
        return np.extract(normal & (np.abs(reference.exact(inputs)) <= kind.max), inputs)


def prepare(case: Case, device: Device) -> Sampler:
    (source, result), dtypes, reference = element_types(case), str(case.dtype), _reference(case)
    period = np.empty(_PERIOD, source.numpy)
    if case.suite == "unary":
        sweep = _defined(references.domain_inputs(case.op, dtypes), reference)
        apply(device, case.op, dtypes, sweep, swept := np.empty_like(sweep))
        reference.check(sweep, swept)
        fill_uniform(period, low=lowest_input(case.op))
        period[np.abs(period) < np.finfo(period.dtype).tiny] = 1
    else:
        fill_uniform(period, *quantize.INPUTS)
    inputs, outputs = np.resize(period, case.shape), np.empty(case.shape, result.numpy)
    sample = apply(device, case.op, dtypes, inputs, outputs)
    reference.check(inputs[:_PERIOD], outputs[:_PERIOD])
    bits = outputs.view(f"u{result.size}")
    if not np.array_equal(bits[_PERIOD:], bits[:-_PERIOD]):
        raise WrongResult("the same input gave different results at different places")
    return sample
