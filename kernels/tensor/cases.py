"""The tensor cases. A shape is outer x axis x inner; attention's is heads x tokens x head size."""

from math import prod

from benchfleet.kernels.case import BadCase, Case
from benchfleet.kernels.suite import Cost, Suite

EPSILON = 1e-5  # What RMS norm adds to the mean square.
GROUP = 4  # Query heads that share one head of keys and values.
PAGE = 64  # Tokens whose keys are stored together, transposed.

_ON_GPU = [(4096, 4096, 1), (64, 512, 512)]  # Along the last axis, and along a middle one.
_ROWS = [(8, 4096, 1), (4096, 4096, 1)]  # In L2, and in memory.
_CONTEXTS = [(32, tokens, 128) for tokens in (4096, 32768)]  # Of a model with 8 billion weights.


def _cost(case: Case, threads: int) -> Cost:
    """Count the bytes moved. The second operand of `add` and `mul` lacks the axis, like a sum."""
    whole, reduced = prod(case.shape), case.shape[0] * case.shape[2]
    if case.op == "attention":  # Keys and values in f16. Each takes a multiply-add for each query.
        cached = 2 * 2 * whole // GROUP
        checking = 8 * case.shape[1] * (2 * case.shape[2] + 4 * GROUP)  # One head, in f64.
        return Cost({"bytes/s": cached}, cached, cached + checking, operations=4 * whole)
    counts = {"sum": whole + reduced, "softmax": 2 * whole, "rmsnorm": 2 * whole}
    moved = 4 * counts.get(case.op, 2 * whole + reduced)
    checking = 32 * whole // case.shape[0]  # Four f64 copies of one outer slice.
    return Cost({"elements/s": whole, "bytes/s": moved}, moved, moved + checking)


def _check_shape(case: Case) -> None:
    first, second, last = case.shape
    if case.op == "attention" and (first % GROUP or second % PAGE or last % PAGE):
        raise BadCase(
            f"{case}: its shape is heads x tokens x head size, "
            f"with the heads a multiple of {GROUP}, and the others multiples of {PAGE}"
        )
    if case.op != "attention" and last > 1 and not case.on_device:
        raise BadCase(f"{case}: on the CPU the axis is the last, so the shape ends in x1")


SUITE = Suite(
    "tensor",
    cases=[
        *(Case("tensor", op, "f32", shape) for op in ("softmax", "rmsnorm") for shape in _ROWS),
        *(Case("tensor", "attention", "f16", shape) for shape in _CONTEXTS),
    ],
    on_gpu=[
        *(Case("tensor", op, "f32", _ON_GPU[1]) for op in ("add", "mul")),
        *(Case("tensor", op, "f32", shape) for op in ("sum", "softmax") for shape in _ON_GPU),
    ],
    only_native=[
        Case("tensor", "rmsnorm", "f32", _ON_GPU[0]),
        *(Case("tensor", "attention", "f16", shape) for shape in _CONTEXTS),
    ],
    quick=[],
    threads=lambda _: (1, "all"),
    cost=_cost,
    check_shape=_check_shape,
)
