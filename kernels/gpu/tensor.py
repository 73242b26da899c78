"""Checks broadcast arithmetic, and sums and softmax along an axis."""

import numpy as np

from benchfleet.kernels.buffers import Array, chunks, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu.backend import Backend
from benchfleet.kernels.harness import Sampler, WrongResult
from benchfleet.kernels.unary.references import EPS

# As shares of the result; for a sum, of the sum of its terms' sizes.
TOLERANCE = {"add": EPS, "mul": EPS, "sum": 1e-6, "softmax": 1e-4}


def prepare(case: Case, backend: Backend) -> Sampler:
    outer, _, inner = case.shape
    x, other = np.empty(case.shape, np.float32), np.empty((outer, 1, inner), np.float32)
    fill_uniform(x)
    fill_uniform(other, seed=1)
    got = np.empty_like(other if case.op == "sum" else x)
    if case.op in ("add", "mul"):
        sample = backend.broadcast(case.op, x, other, got)
    else:
        sample = backend.reduce(case.op, x, got, 1)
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
