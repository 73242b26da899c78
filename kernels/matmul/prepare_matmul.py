"""Prepares and checks the matmul cases."""

from dataclasses import replace

from benchfleet.kernels.buffers import address, allocate
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import (
    Kernel,
    Sampler,
    Team,
    Workload,
    WrongResult,
    even_part,
    kernel_for,
)
from benchfleet.kernels.matmul import libraries, prepare_weights
from benchfleet.kernels.matmul.cases import LIBRARIES, NO_MATRIX_UNIT, OTHER_PEAKS, PEAK_PRODUCTS
from benchfleet.kernels.matmul.gemm import Plan, gemm_kernel, plan_call
from benchfleet.kernels.matmul.gemv import gemv_routine
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.matmul.tiles import other_peak_routine, peak_routine
from benchfleet.kernels.vector.dtypes import DTYPES, F32, DType
from benchfleet.kernels.vector.matrix_unit import request_permission
from benchfleet.kernels.vector.target import Target, Unsupported

_ON_AMX = ("s8", "bf16", "q4", "q8")
_PEAK_TOTALS = 1024  # Elements; more than any target's tile holds.


def prepare(case: Case, team: Team) -> Workload:
    if case.op in LIBRARIES:
        return libraries.prepare(case, team)
    target = Target.of_process()
    if target.has("amx") and case.dtype in _ON_AMX and (refusal := request_permission()):
        if case.settings.isa:
            raise Unsupported(refusal)
        vectors = Target.choose("x86_64", (*target.level.needs, *target.extras), "avx512")
        return replace(_prepare(case, team, vectors), note=f"{NO_MATRIX_UNIT} (AMX), as {refusal}")
    return _prepare(case, team, target)


def _prepare(case: Case, team: Team, target: Target) -> Workload:
    if case.has_weights:
        return prepare_weights.prepare(case, team, target)
    if case.dtype in OTHER_PEAKS:
        return _prepare_peak(kernel_for(other_peak_routine, case.dtype), F32, team)
    layout = Layout.best(target, DTYPES[str(case.dtype)])
    if case.op == "peak":
        return _prepare_peak(kernel_for(peak_routine, layout), layout.product.total, team)
    operands = Operands.of(case, team)
    sample = gemm_sampler(layout, operands, team)
    team.call(sample)
    operands.check()
    return Workload(sample)


def gemm_sampler(layout: Layout, operands: Operands, team: Team) -> Sampler:
    """Return a sampler in which each thread writes a rectangle of C of its own."""
    a, b, c = operands.a, operands.b, operands.c
    m, n = c.shape
    if n == 1:
        cuts = (team.part(m, thread, 16) for thread in range(team.size))  # 16: a cache line of f32.
        parts = [(a[rows], c[rows]) for rows in cuts]
        arguments = [(*left.shape, address(left), address(b), address(out)) for left, out in parts]
        kernel = kernel_for(gemv_routine, layout.dtype)
        return team.sampler(kernel, arguments, lockstep=True, keep=operands)
    down, across = _grid(layout, m, n, team.size)

    def plan(thread: int) -> Plan:
        rows = even_part(m, thread // across, down, 2)  # A left operand may hold two rows.
        columns = even_part(n, thread % across, across, layout.tile_columns)
        return plan_call(layout, a[rows], b[:, columns], c[rows, columns], team.placement.l2_bytes)

    calls = team.map(plan)
    planned = [thread_arguments for thread_arguments, _ in calls]
    return team.sampler(gemm_kernel(layout), planned, lockstep=True, keep=(operands, calls))


def _grid(layout: Layout, m: int, n: int, threads: int) -> tuple[int, int]:
    """Return the threads down and across C that leave the busiest least to compute and pack."""

    def cost(across: int) -> float:
        rows = -(-m // (threads // across))
        columns = -(-n // (across * layout.tile_columns)) * layout.tile_columns
        return rows * columns + 32 * columns + 16 * rows  # Packing, in multiply-adds' worth.

    across = min((count for count in range(1, threads + 1) if threads % count == 0), key=cost)
    return threads // across, across


def _prepare_peak(kernel: Kernel, dtype: DType, team: Team) -> Workload:
    totals = team.map(lambda _: allocate((dtype, _PEAK_TOTALS))[0])
    arguments = [(address(array),) for array in totals]
    sample = team.sampler(kernel, arguments, lockstep=False, keep=totals)
    team.call(sample)
    for array in totals:  # Every operation adds 1.
        if array.sum() != PEAK_PRODUCTS:
            raise WrongResult(f"{array.sum():.0f} operations were done, not {PEAK_PRODUCTS}")
    return Workload(sample)
