"""The unary and quantize suites on a device."""

from dataclasses import replace

import numpy as np

from benchfleet.kernels.buffers import Array, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.elementwise import Reference
from benchfleet.kernels.gpu.backend import Backend
from benchfleet.kernels.harness import Sampler, WrongResult
from benchfleet.kernels.quantize import prepare_quantize as quantize
from benchfleet.kernels.suite import element_types
from benchfleet.kernels.unary import references
from benchfleet.kernels.unary.prepare_unary import lowest_input
from benchfleet.kernels.unary.references import EPS

# Absolute and relative error in f32, where a GPU's own instructions promise less than the CPU's.
_GPU_BOUNDS = {
    "sqr": (0, EPS),  # A product may be rounded either way.
    "sqrt": (0, 4.5 * EPS),
    "tanh": (1e-5, 1e-5),
    "gelu": (5e-6, 1e-5),
    "log": (4 * EPS, 6 * EPS),
    "dequantize": (400 * EPS, 0),
}
_PERIOD = 65_537  # The input repeats, so that the reference need not run on all of it.


def _reference(case: Case) -> Reference:
    """Return the CPU's reference with a GPU's bounds. A subnormal result may flush to zero."""
    if case.suite == "quantize":
        plain = quantize.REFERENCES[str(case.dtype)]
    else:
        plain = references.reference(case.op, str(case.dtype))
    if plain.off_by_one:
        return plain
    absolute, relative = _GPU_BOUNDS.get(case.op, (0, 0))
    tiny = float(np.finfo(element_types(case)[1].numpy).tiny)
    absolute, relative = max(absolute, plain.absolute, tiny), max(relative, plain.relative)
    return replace(plain, absolute=absolute, relative=relative)


def _defined(inputs: Array, reference: Reference) -> Array:
    """Drop the inputs whose result WGSL leaves open: NaN, infinite, subnormal or overflowing."""
    kind = np.finfo(inputs.dtype)
    with np.errstate(all="ignore"):
        normal = np.isfinite(inputs) & ((inputs == 0) | (np.abs(inputs) >= kind.tiny))
        return np.extract(normal & (np.abs(reference.exact(inputs)) <= kind.max), inputs)


def prepare(case: Case, backend: Backend) -> Sampler:
    (source, result), dtypes, reference = element_types(case), str(case.dtype), _reference(case)
    period = np.empty(_PERIOD, source.numpy)
    if case.suite == "unary":
        sweep = _defined(references.domain_inputs(case.op, dtypes), reference)
        backend.map(case.op, sweep, swept := np.empty_like(sweep), rotate=False)
        reference.check(sweep, swept)
        fill_uniform(period, low=lowest_input(case.op))
        period[np.abs(period) < np.finfo(period.dtype).tiny] = 1
    else:
        fill_uniform(period, *quantize.INPUTS)
    inputs, outputs = np.resize(period, case.shape), np.empty(case.shape, result.numpy)
    sample = backend.map(case.op, inputs, outputs)
    reference.check(inputs[:_PERIOD], outputs[:_PERIOD])
    bits = outputs.view(f"u{result.size}")
    if not np.array_equal(bits[_PERIOD:], bits[:-_PERIOD]):
        raise WrongResult("the same input gave different results at different places")
    return sample
