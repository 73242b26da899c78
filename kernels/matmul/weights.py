"""A language model's weights and activations for a case, and the check of their product."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchfleet.kernels.buffers import Array, allocate, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import require_within
from benchfleet.kernels.matmul.cases import POOL_ROWS, cycled_bytes
from benchfleet.kernels.suite import BLOCK
from benchfleet.kernels.vector.dtypes import BF16, F32


@dataclass(frozen=True)
class Weights:
    """Matrices are drawn at random from a small pool of rows, so that they are quick to check."""

    values: Array  # The pool: integers, or bf16.
    scales: Array  # An f16 for each block of the pool; 1 for bf16.
    activations: Array  # A row of f32 for each token.

    @classmethod
    def of(cls, case: Case) -> "Weights":
        (_, tokens, k), generator = case.shape, np.random.default_rng(0)
        (activations,) = allocate((F32, (tokens, k)))
        fill_uniform(activations, -1, 1)
        scales = np.ones((POOL_ROWS, k // BLOCK), np.float16)
        if case.dtype == "bf16":
            values = generator.random((POOL_ROWS, k), np.float32) - 0.5
            return cls(values.astype(BF16.numpy), scales, activations)
        limit = 8 if case.dtype == "q4" else 128
        scales[:] = generator.uniform(0.5, 1.5, scales.shape) / limit
        return cls(generator.integers(-limit, limit, (POOL_ROWS, k), np.int8), scales, activations)

    def rounded_activations(self) -> Array:
        """Return the activations as our kernels round them. Those round in f32, so this does."""
        if self.values.dtype != np.int8:
            return self.activations.astype(BF16.numpy).astype(np.float64)
        blocks = self.activations.reshape(-1, BLOCK)
        largest = np.abs(blocks).max(axis=1, keepdims=True)
        levels = np.rint(blocks * (np.float32(127) / largest)).astype(np.float64)
        rounded: Array = (levels * largest / 127).reshape(self.activations.shape)
        return rounded

    def products(self, activations: Array) -> Array:
        """Return each token's product with each row of the pool, in float64."""
        scales = np.repeat(self.scales.astype(np.float64), BLOCK, axis=1)
        products: Array = activations @ (self.values.astype(np.float64) * scales).T
        return products


def check_rows(result: Array, products: Array, rows: Array, tolerance: float) -> None:
    """Check a result whose matrix has these rows of the pool. `tolerance` is of the largest."""
    by_token = zip(result, products, strict=True)
    worst = np.max([np.abs(got - expected[rows]).max() for got, expected in by_token])
    require_within(worst, tolerance * np.abs(products).max())


def matrix_count(case: Case, matrix_bytes: int, cpus: Sequence[int]) -> int:
    """Return how many matrices the calls go through, so that none finds its weights in a cache."""
    if case.op == "prefill":
        return 1
    return math.ceil(cycled_bytes(cpus) / matrix_bytes)
