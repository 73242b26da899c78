"""Prepares and checks the cases that quantize by channel or by block."""

import numpy as np

from benchfleet.kernels.buffers import Array, address, allocate, chunks, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.elementwise import Reference
from benchfleet.kernels.harness import Team, Workload, fastest, kernel_for
from benchfleet.kernels.quantize.scaled import block_routine, channel_routine
from benchfleet.kernels.suite import BLOCK
from benchfleet.kernels.vector.dtypes import F16, F32, S8

_PART_MULTIPLE = 32  # Blocks whose scales fill a cache line, which no two threads then share.


def prepare(case: Case, team: Team) -> Workload:
    """Split the groups among the team. A group is a row or a block, and has one scale."""
    by_block, bits = case.op == "block", 4 if case.dtype == "f32-q4" else 8
    groups, size = (case.shape[0] // BLOCK, BLOCK) if by_block else case.shape
    inputs, outputs, scales = arrays = allocate(
        (F32, (groups, size)), (S8, (groups, size * bits // 8)), (F16 if by_block else F32, groups)
    )
    cuts = [team.part(groups, i, _PART_MULTIPLE if by_block else 1) for i in range(team.size)]
    team.map(lambda thread: fill_uniform(inputs[cuts[thread]], seed=thread))
    inputs[groups // 2] = 0  # A group of zeros has no scale to divide by.
    arguments = [
        (len(inputs[cut]), size, *(address(array[cut]) for array in arrays)) for cut in cuts
    ]
    variants = {"plain", "prefetching"} & {*team.variants(inputs.nbytes // team.size)}
    routines = (block_routine, bits) if by_block else (channel_routine,)
    kernels = [kernel_for(*routines, variant) for variant in sorted(variants)]
    sample = fastest(
        [team.sampler(kernel, arguments, lockstep=True, keep=arrays) for kernel in kernels]
    )
    outputs[:], scales[:] = 0x55, -1
    team.call(sample)
    check(inputs, outputs, scales, bits)
    return Workload(sample)


def check(inputs: Array, outputs: Array, scales: Array, bits: int) -> None:
    top = {8: 127, 4: 7}[bits]
    scale_error = float(np.finfo(scales.dtype).eps)
    for rows in chunks(len(inputs), max(1, (1 << 16) // inputs.shape[1])):
        x, levels = inputs[rows].astype(np.float64), outputs[rows]
        largest = np.abs(x).max(axis=1)
        Reference(lambda largest: largest / top, relative=scale_error).check(largest, scales[rows])
        if bits == 4:
            levels = np.hstack([levels & 15, levels >> 4 & 15]) - 8
        scaled = x * top / np.where(largest, largest, 1)[:, None]
        Reference(np.rint, off_by_one=0.01).check(scaled.ravel(), levels.ravel())
