"""Prepares and checks the matmul cases."""

from benchfleet.kernels.buffers import Array, address, allocate
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import (
    Arguments,
    Sampler,
    Team,
    Workload,
    Wrong,
    even_part,
    kernel_for,
)
from benchfleet.kernels.matmul import libraries
from benchfleet.kernels.matmul.cases import LIBRARIES, PEAK_PRODUCTS
from benchfleet.kernels.matmul.gemm import gemm_kernel, plan_call
from benchfleet.kernels.matmul.gemv import gemv_routine
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.matmul.tiles import peak_routine
from benchfleet.kernels.vector.dtypes import DTYPES
from benchfleet.kernels.vector.target import Target

_PEAK_TOTALS = 512  # Elements; more than any target's tile holds.


def prepare(case: Case, team: Team) -> Workload:
    if case.op in LIBRARIES:
        return libraries.prepare(case, team)
    layout = Layout.best(Target.of_process(), DTYPES[str(case.dtype)])
    if case.op == "peak":
        return _prepare_peak(layout, team)
    operands = Operands.of(case, team)
    sample = multiplier(layout, operands, team)
    sample(1)
    operands.check()
    return Workload(sample)


def multiplier(layout: Layout, operands: Operands, team: Team) -> Sampler:
    """Give each thread a rectangle of C. They share nothing that they write."""
    a, b, c = operands.a, operands.b, operands.c
    m, n = c.shape
    if n == 1:
        parts = [team.share(m, thread, 16) for thread in range(team.size)]
        arguments = [(*a[it].shape, address(a[it]), address(b), address(c[it])) for it in parts]
        kernel = kernel_for(gemv_routine, layout.dtype)
        return team.sampler(kernel, arguments, lockstep=True, keep=operands)
    down, across = _grid(layout, m, n, team.size)

    def plan(thread: int) -> tuple[Arguments, list[Array]]:
        rows = even_part(m, thread // across, down, 2)
        columns = even_part(n, thread % across, across, layout.tile_columns)
        return plan_call(layout, a[rows], b[:, columns], c[rows, columns], team.placement.l2_bytes)

    calls = team.each(plan)
    planned = [thread_arguments for thread_arguments, _ in calls]
    return team.sampler(gemm_kernel(layout), planned, lockstep=True, keep=(operands, calls))


def _grid(layout: Layout, m: int, n: int, threads: int) -> tuple[int, int]:
    """Threads down and across C, such that the busiest has least to compute and pack."""

    def cost(across: int) -> float:
        rows = -(-m // (threads // across))
        columns = -(-n // (across * layout.tile_columns)) * layout.tile_columns
        return rows * columns + 32 * columns + 16 * rows  # Packing, in multiply-adds' worth.

    across = min((one for one in range(1, threads + 1) if threads % one == 0), key=cost)
    return threads // across, across


def _prepare_peak(layout: Layout, team: Team) -> Workload:
    totals = team.each(lambda _: allocate((layout.product.total, _PEAK_TOTALS))[0])
    arguments = [(address(own),) for own in totals]
    sample = team.sampler(kernel_for(peak_routine, layout), arguments, lockstep=False, keep=totals)
    sample(1)
    for own in totals:  # Every product is 1·1.
        if own.sum() != PEAK_PRODUCTS:
            raise Wrong(f"{own.sum():.0f} multiply-adds were done, not {PEAK_PRODUCTS}")
    return Workload(sample)
