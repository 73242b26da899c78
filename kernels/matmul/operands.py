"""The matrices of a case, and the check of their product."""

from dataclasses import dataclass

import numpy as np

from benchfleet.kernels.buffers import Array, allocate, chunks, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Team, even_part, require_within
from benchfleet.kernels.matmul.cases import dimensions, result_type
from benchfleet.kernels.vector.dtypes import BF16, DTYPES

# The error allowed, as a share of the largest element of the reference.
TOLERANCE = {"float32": 1e-5, "float64": 1e-13, "float16": 1e-3, "bfloat16": 2**-8, "int32": 0}
_REFERENCE_ELEMENTS = 1 << 20  # The reference is computed this many elements at a time.


@dataclass(frozen=True)
class Operands:
    a: Array
    b: Array
    c: Array

    @classmethod
    def of(cls, case: Case, team: Team | None = None) -> "Operands":
        """Make a case's matrices. Each of a team's threads is the first to touch its part."""
        (m, n, k), dtype = dimensions(case), DTYPES[str(case.dtype)]
        # PyTorch sums bf16 in f32 too, but has no way to return that.
        result = dtype if (case.op, dtype) == ("torch", BF16) else result_type(dtype)
        a, b, c = allocate((dtype, (m, k)), (dtype, (k, n)), (result, (m, n)))

        def fill(thread: int) -> None:
            rows, depth = (even_part(size, thread, team.size if team else 1, 1) for size in (m, k))
            fill_uniform(a[rows], -1, 1, seed=2 * thread)
            fill_uniform(b[depth], -1, 1, seed=2 * thread + 1)
            c[rows] = 12345  # A kernel must overwrite C, not add to it.

        if team:
            team.map(fill)
        else:
            fill(0)
        return cls(a, b, c)

    def check(self) -> None:
        """Check C against BLAS in float64, which is exact for s8, and one row without BLAS."""
        b = self.b.astype(np.float64)
        plain = np.einsum("k,kn->n", self.a[-1].astype(np.float64), b)
        errors, largest = [np.abs(self.c[-1] - plain).max()], 0.0
        for rows in chunks(len(self.a), max(1, _REFERENCE_ELEMENTS // max(b.shape))):
            expected = self.a[rows].astype(np.float64) @ b
            largest = max(largest, np.abs(expected).max())
            errors.append(np.abs(self.c[rows] - expected).max())
        require_within(np.max(errors), TOLERANCE[self.c.dtype.name] * largest)
