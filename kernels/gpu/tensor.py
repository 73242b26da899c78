"""Broadcast arithmetic, and sums and softmax along an axis."""

import numpy as np

from benchfleet.kernels.buffers import Array, chunks, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu import geometry
from benchfleet.kernels.gpu.device import Device
from benchfleet.kernels.harness import Sampler, WrongResult
from benchfleet.kernels.unary.references import EPS

_OPERATORS = {"add": "+", "mul": "*"}
# As shares of the result; for a sum, of the sum of its terms' sizes.
TOLERANCE = {"add": EPS, "mul": EPS, "sum": 1e-6, "softmax": 1e-4}


def broadcast(device: Device, op: str, a: Array, b: Array) -> tuple[Array, Sampler]:
    """Add or multiply arrays of equal rank, and return the result and a sampler."""
    c = np.empty(np.broadcast_shapes(a.shape, b.shape), np.float32)

    def index(shape: geometry.Shape) -> str:
        *strides, last = geometry.broadcast_strides(shape, geometry.natural_strides(shape))
        sizes: geometry.Shape = c.shape[:-1]
        rows = geometry.natural_strides(sizes)
        terms = (
            f"place.row / {below}u % {size}u * {stride}u"
            for below, size, stride in zip(rows, sizes, strides, strict=True)
        )
        return " + ".join([*terms, f"place.column * {last}u"])

    buffers = device.upload(a), device.upload(b), device.allocate(c.nbytes)
    text = {"operator": _OPERATORS[op], "in_a": index(a.shape), "in_b": index(b.shape)}
    dispatch = geometry.elementwise(c.shape, device.limits)
    launch = device.launch("broadcast", dispatch, *buffers, **text)
    return c, device.compute(launch, buffers[-1], c)


def reduce_axis(device: Device, op: str, x: Array, axis: int) -> tuple[Array, Sampler]:
    dispatch, softmax = geometry.reduction(x.shape, axis, device.limits), op == "softmax"
    passes = 3 if softmax else 1  # Each reads the axis, with 10 iterations more to combine lanes.
    device.require_iterations(passes * (x.shape[axis] // dispatch.lanes + 10))
    y = np.empty_like(x if softmax else x.take([0], axis))
    buffers = device.upload(x), device.allocate(y.nbytes)
    text = {"length": x.shape[axis], "softmax": str(softmax).lower()}
    return y, device.compute(device.launch("reduce", dispatch, *buffers, **text), buffers[-1], y)


def prepare(case: Case, device: Device) -> Sampler:
    outer, _, inner = case.shape
    x, other = np.empty(case.shape, np.float32), np.empty((outer, 1, inner), np.float32)
    fill_uniform(x)
    fill_uniform(other, seed=1)
    if case.op in _OPERATORS:
        got, sample = broadcast(device, case.op, x, other)
    else:
        got, sample = reduce_axis(device, case.op, x, 1)
    for part in chunks(outer, max(1, (1 << 16) // x[0].size)):
        want, size = _exact(case.op, x[part].astype(np.float64), other[part])
        error = np.abs(got[part] - want)
        if not (error <= TOLERANCE[case.op] * size + np.finfo(np.float32).tiny).all():
            raise WrongResult(f"an element is off by {error.max():.3g}")
    return sample


def _exact(op: str, x: Array, other: Array) -> tuple[Array, Array]:
    """Return the result, and the size that its error is measured against."""
    if op == "sum":
        return x.sum(1, keepdims=True), np.abs(x).sum(1, keepdims=True)
    if op == "softmax":
        want = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    else:
        want = x + other if op == "add" else x * other
    return want, np.abs(want)
