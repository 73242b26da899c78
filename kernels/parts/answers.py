"""Products of random whole numbers, which are exact in every type, so that one wrong bit shows."""

from collections.abc import Iterator

import numpy as np

from benchfleet.kernels.buffers import allocate
from benchfleet.kernels.harness import Team, WrongResult
from benchfleet.kernels.matmul.cases import result_type
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.matmul.prepare_matmul import gemm_sampler
from benchfleet.kernels.vector.dtypes import BF16, F32, F64, S8
from benchfleet.kernels.vector.matrix_unit import request_permission
from benchfleet.kernels.vector.target import Target

ROWS, COLUMNS, DEPTH = 96, 128, 256
# With operands under these, no sum of 256 products has more bits than its type holds.
_LARGEST = {F32: 1 << 8, F64: 1 << 22, BF16: 1 << 8, S8: 1 << 7}


def layouts() -> Iterator[Layout]:
    """Yield a layout for each type on the vector units, and for those that a matrix unit takes."""
    target = vectors = Target.of_process()
    if target.has("amx"):
        vectors = Target.choose("x86_64", (*target.level.needs, *target.extras), "avx512")
        yield from (
            () if request_permission() else (Layout.best(target, kind) for kind in (BF16, S8))
        )
    yield from (Layout.best(vectors, dtype) for dtype in _LARGEST)


class ExactProduct:
    def __init__(self, layout: Layout, team: Team) -> None:
        self._dtype = dtype = layout.dtype
        shapes = (ROWS, DEPTH), (DEPTH, COLUMNS), (ROWS, COLUMNS)
        kinds = dtype, dtype, result_type(dtype)
        self._operands = Operands(*allocate(*zip(kinds, shapes, strict=True)))
        self.sample, self._chance = (
            gemm_sampler(layout, self._operands, team),
            np.random.default_rng(),
        )
        self.draw()

    def draw(self) -> None:
        """Take new operands."""
        largest, a, b = _LARGEST[self._dtype], self._operands.a, self._operands.b
        left, right = (self._chance.integers(-largest, largest, side.shape) for side in (a, b))
        a[:], b[:] = left, right
        self._expected = (left.astype(np.float64) @ right).astype(self._operands.c.dtype)

    def check(self, calls: int = 1) -> None:
        """Make some calls, and check the last."""
        (found := self._operands.c).fill(0)
        self.sample(calls)
        if not np.array_equal(found, self._expected):
            wrong = found != self._expected
            raise WrongResult(
                f"a product in {self._dtype} gave {found[wrong][0].item()!r} for "
                f"{self._expected[wrong][0].item()!r}, with {wrong.sum()} of {wrong.size} wrong"
            )
