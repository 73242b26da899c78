"""The matmul cases. A shape is m x k x n: (m by k) times (k by n), all row-major."""

from benchfleet.kernels.case import BadCase, Case
from benchfleet.kernels.suite import Cost, Suite
from benchfleet.kernels.vector.dtypes import DTYPES, S8, S32, DType

LIBRARIES = ("blas", "onnxruntime", "torch")
PEAK_PRODUCTS = 240 * 4096  # Multiply-adds in one call; every target's step divides it.

_SQUARES = [(side, side, side) for side in (64, 128, 256, 512, 1024, 2048)]
_SKINNY = [(512, 512, 1), (16, 1024, 1024), (1024, 1024, 16), (1024, 16, 1024)]
_SHAPES = [*_SQUARES, *_SKINNY, (333, 555, 777)]  # The last leaves partial tiles at the edges.
_BATCHED = Case("matmul", "batched", "f32", (16, 1024, 1024, 1024))
_ON_GPU = [(side, side, side) for side in (1024, 2048, 4096)]
_MAX_S8_DEPTH = 131_071  # Beyond it, a sum of products of −128 overflows s32.


def result_type(dtype: DType) -> DType:
    return S32 if dtype == S8 else dtype


def dimensions(case: Case) -> tuple[int, int, int]:
    """Return (m, n, k). A batch against one right-hand matrix is one taller product."""
    batch, m, k, n = (1, *case.shape)[-4:]
    return batch * m, n, k


def _cost(case: Case, threads: int) -> Cost:
    dtype = DTYPES[str(case.dtype)]
    unit = "op/s" if dtype == S8 else "flop/s"
    if case.op == "peak":
        return Cost({unit: 2 * PEAK_PRODUCTS * threads}, footprint=0, memory=0)
    m, n, k = dimensions(case)
    touched = (m * k + k * n) * dtype.size + m * n * result_type(dtype).size
    scratch = 8 * k * n + 4 * m * n  # B in f64 for the reference, and C in f32 for an f16 product.
    return Cost({unit: 2 * m * n * k}, touched, memory=touched + scratch)


def _check_shape(case: Case) -> None:
    if case.dtype == "s8" and case.shape[-2] > _MAX_S8_DEPTH:
        raise BadCase(f"{case}: with k over {_MAX_S8_DEPTH}, an s8 product can overflow s32")


def _cases(op: str, dtypes: str, shapes: list[tuple[int, int, int]]) -> list[Case]:
    return [Case("matmul", op, dtype, shape) for dtype in dtypes.split() for shape in shapes]


SUITE = Suite(
    "matmul",
    cases=[
        *_cases("gemm", "f32 f64 f16 s8", _SHAPES),
        *_cases("blas", "f32 f64", _SHAPES),
        *_cases("onnxruntime", "s8", _SQUARES[2:5]),
        *_cases("torch", "s8", _SQUARES[2:5]),
        _BATCHED,
        *(Case("matmul", "peak", dtype) for dtype in ("f32", "f64", "s8")),
    ],
    quick=[
        f"matmul/{name}{threads}"
        for name in ("gemm/f32/1024x1024x1024", "blas/f32/1024x1024x1024", "peak/f32")
        for threads in ("", "/threads=all")
    ],
    on_gpu=[*_cases("gemm", "f32", _ON_GPU), *_cases("torch", "f32", _ON_GPU), _BATCHED],
    quick_on_gpu=["matmul/gemm/f32/2048x2048x2048"],
    threads=lambda _: (1, "all"),
    cost=_cost,
    check_shape=_check_shape,
)
