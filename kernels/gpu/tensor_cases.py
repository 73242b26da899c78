"""The tensor cases, which run only on a device. A shape is outer x axis x inner."""

from math import prod

from benchfleet.kernels.case import Case
from benchfleet.kernels.suite import Cost, Suite

_SHAPES = [(4096, 4096, 1), (64, 512, 512)]  # Along the last axis, and along a middle one.


def _cost(case: Case, threads: int) -> Cost:
    """Count the bytes moved. The second operand of `add` and `mul` lacks the axis, like a sum."""
    whole, reduced = prod(case.shape), case.shape[0] * case.shape[2]
    moved = 4 * {"sum": whole + reduced, "softmax": 2 * whole}.get(case.op, 2 * whole + reduced)
    checking = 32 * whole // case.shape[0]  # Four f64 copies of one outer slice.
    return Cost({"elements/s": whole, "bytes/s": moved}, moved, moved + checking)


SUITE = Suite(
    "tensor",
    cases=[],
    on_gpu=[
        *(Case("tensor", op, "f32", _SHAPES[1]) for op in ("add", "mul")),
        *(Case("tensor", op, "f32", shape) for op in ("sum", "softmax") for shape in _SHAPES),
    ],
    quick=[],
    threads=lambda _: (1,),
    cost=_cost,
)
