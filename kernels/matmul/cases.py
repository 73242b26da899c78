"""The matmul cases. A shape is m x k x n: (m by k) times (k by n), all row-major.

A language model's shapes are m x n x k instead: m rows of k weights, times n tokens.
"""

from collections.abc import Sequence
from pathlib import Path

from benchfleet.kernels.case import BadCase, Case
from benchfleet.kernels.suite import BLOCK, BLOCK_BYTES, Cost, Suite
from benchfleet.kernels.vector.dtypes import BF16, DTYPES, F32, FP8, S8, S32, DType

# Each library, with the environment variables that change which kernel it chooses.
FORCING_VARIABLES = {
    "blas": ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "MKL_ENABLE_INSTRUCTIONS"),
    "onnxruntime": (),
    "torch": ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY"),
}
LIBRARIES = tuple(FORCING_VARIABLES)
ALL_FORCING_VARIABLES = tuple(name for names in FORCING_VARIABLES.values() for name in names)
PEAK_PRODUCTS = 240 * 4096  # Multiply-adds in one call; every target's step divides it.
OTHER_PEAKS = ("add", "divide")  # Of s32 additions and f32 divisions, which bound the maps.
LEAST_CYCLED_BYTES = 256 << 20  # Of the matrices that a decode case goes through.
QUICK_GPU_LIBRARY = "matmul/torch/bf16/4096x4096x4096"  # In the quick profile, where it can run.
# It marks a result, in its note. Databases and exported files hold it, so never reword it.
NO_MATRIX_UNIT = "this kernel does not use the CPU's matrix unit"
POOL_ROWS = 512  # The distinct rows of weights in a case. Every target's panel divides it.

_TIMES_THE_CACHES = 4  # A cache keeps a part of a sweep that is only somewhat larger.
_UNLISTED_CACHES = 256 << 20  # What is assumed where the OS does not say.
_SQUARES = [(side, side, side) for side in (64, 128, 256, 512, 1024, 2048)]
_SKINNY = [(512, 512, 1), (16, 1024, 1024), (1024, 1024, 16), (1024, 16, 1024)]
_SHAPES = [*_SQUARES, *_SKINNY, (333, 555, 777)]  # The last leaves partial tiles at the edges.
# The attention and feed-forward layers of a model with 8 billion weights.
_DECODE = [(rows, tokens, 4096) for rows in (4096, 14336) for tokens in (1, 8)]
_PREFILL = [(rows, 512, 4096) for rows in (4096, 14336)]
_BATCHED = Case("matmul", "batched", "f32", (16, 1024, 1024, 1024))
_ON_GPU = [(side, side, side) for side in (1024, 2048, 4096)]
_ON_TENSOR_CORES = [(side, side, side) for side in (2048, 4096, 8192)]
_TENSOR_CORE_TYPES = "tf32 f16 bf16 s8 fp8"
_MAX_S8_DEPTH = 131_071  # Beyond it, a sum of products of −128 overflows s32.


def result_type(dtype: DType) -> DType:
    return {S8: S32, BF16: F32}.get(dtype, dtype)


def dimensions(case: Case) -> tuple[int, int, int]:
    """Return (m, n, k). A batch against one right-hand matrix is one taller product."""
    batch, m, k, n = (1, *case.shape)[-4:]
    return batch * m, n, k


def bytes_per_weight(dtype: str) -> float:
    return BLOCK_BYTES[dtype] / BLOCK if dtype in BLOCK_BYTES else DTYPES[dtype].size


def weight_bytes(case: Case) -> int:
    """Return the size of one matrix of weights, with its scales."""
    m, _, k = case.shape
    return int(m * k * bytes_per_weight(str(case.dtype)))


def cycled_bytes(cpus: Sequence[int]) -> int:
    """Return the size of the weights that a decode case goes through on these CPUs."""
    return max(LEAST_CYCLED_BYTES, _TIMES_THE_CACHES * (_cache_bytes(cpus) or _UNLISTED_CACHES))


def _cache_bytes(cpus: Sequence[int]) -> int:
    """Return the total size of the caches that these CPUs reach; 0 if Linux does not list them."""
    sizes = {}
    for cpu in set(cpus):
        for size in Path(f"/sys/devices/system/cpu/cpu{cpu}/cache").glob("index*/size"):
            shared_by = size.with_name("shared_cpu_list").read_text()
            sizes[size.parent.name, shared_by] = int(size.read_text().strip().rstrip("K")) << 10
    return sum(sizes.values())


def _cost(case: Case, threads: int) -> Cost:
    unit = "op/s" if case.dtype in ("s8", "add", *BLOCK_BYTES) else "flop/s"
    if case.op == "peak":
        each = 1 if case.dtype in OTHER_PEAKS else 2
        return Cost({unit: each * PEAK_PRODUCTS * threads}, footprint=0, memory=0)
    if case.has_weights:
        return _cost_with_weights(case, unit)
    (m, n, k), dtype = dimensions(case), F32 if case.dtype == "tf32" else DTYPES[str(case.dtype)]
    result = BF16 if case.on_device and dtype in (BF16, FP8) else result_type(dtype)
    touched = (m * k + k * n) * dtype.size + m * n * result.size
    scratch = 8 * k * n + 4 * m * n  # B in f64 for the reference, and C in f32 for an f16 product.
    return Cost({unit: 2 * m * n * k}, touched, memory=touched + scratch)


def _cost_with_weights(case: Case, unit: str) -> Cost:
    (m, n, k), weights = case.shape, weight_bytes(case)
    memory = weights + 32 * (n + POOL_ROWS) * k + 4 * (n + 8) * m  # With the reference, in f64.
    if case.op == "prefill":
        return Cost({unit: 2 * m * n * k}, weights + 4 * n * (k + m), memory)
    copies = 3 if case.op in LIBRARIES else 1  # A library reads a model, and then packs it.
    memory = copies * (memory + LEAST_CYCLED_BYTES)
    return Cost({"bytes/s": weights}, weights, memory, uncached=True, operations=2 * m * n * k)


def _check_shape(case: Case) -> None:
    if case.dtype == "s8" and case.shape[-2] > _MAX_S8_DEPTH:
        raise BadCase(f"{case}: with k over {_MAX_S8_DEPTH}, an s8 product can overflow s32")
    if case.has_weights and case.shape[2] % BLOCK:
        raise BadCase(f"{case}: its shape is rows x tokens x k, and k is whole blocks of {BLOCK}")


def _cases(op: str, dtypes: str, shapes: list[tuple[int, int, int]]) -> list[Case]:
    return [Case("matmul", op, dtype, shape) for dtype in dtypes.split() for shape in shapes]


SUITE = Suite(
    "matmul",
    cases=[
        *_cases("gemm", "f32 f64 f16 bf16 s8", _SHAPES),
        *_cases("decode", "q4 q8 bf16", _DECODE),
        *_cases("prefill", "q4 q8 bf16", _PREFILL),
        *_cases("blas", "f32 f64", _SHAPES),
        *_cases("onnxruntime", "s8", _SQUARES[2:5]),
        *_cases("onnxruntime", "q4", _DECODE),
        *_cases("torch", "s8 bf16", _SQUARES[2:5]),
        _BATCHED,
        *(Case("matmul", "peak", dtype) for dtype in ("f32", "f64", "bf16", "s8", *OTHER_PEAKS)),
    ],
    quick=[
        *(
            f"matmul/{name}{threads}"
            for name in ("gemm/f32/1024x1024x1024", "blas/f32/1024x1024x1024")
            for threads in ("", "/threads=all")
        ),
        "matmul/gemm/s8/1024x1024x1024/threads=all",
        *(f"matmul/peak/{name}" for name in ("f32", *OTHER_PEAKS)),
        *(f"matmul/peak/{name}/threads=all" for name in ("f32", "f64", "bf16", "s8", *OTHER_PEAKS)),
        "matmul/decode/q4/14336x1x4096/threads=all",
    ],
    on_gpu=[
        *_cases("gemm", "f32", _ON_GPU),
        *_cases("torch", "f32", _ON_GPU),
        *_cases("torch", _TENSOR_CORE_TYPES, _ON_TENSOR_CORES),
        _BATCHED,
    ],
    quick_on_gpu=["matmul/gemm/f32/2048x2048x2048"],
    only_native=_cases("gemm", _TENSOR_CORE_TYPES, _ON_TENSOR_CORES),
    quick_native=["matmul/gemm/bf16/4096x4096x4096"],
    threads=lambda _: (1, "all"),
    cost=_cost,
    check_shape=_check_shape,
)
