"""Prepares and checks the decode and prefill cases."""

import numpy as np

from benchfleet.kernels.buffers import Array, address, allocate
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Arguments, Team, Workload, fastest
from benchfleet.kernels.matmul.weight_layout import WeightLayout
from benchfleet.kernels.matmul.weight_tiles import weights_kernel
from benchfleet.kernels.matmul.weights import Weights, check_rows, matrix_count
from benchfleet.kernels.suite import BLOCK
from benchfleet.kernels.vector.dtypes import F32, S64, U8
from benchfleet.kernels.vector.target import Target

# Of the largest element. The reference rounds the activations as the kernel does.
_TOLERANCE = 1e-5


def prepare(case: Case, team: Team, target: Target) -> Workload:
    m, tokens, k = case.shape
    layout = WeightLayout.best(target, str(case.dtype), tokens)
    panels, strips = -(-m // layout.panel_rows), -(-tokens // layout.strip_tokens)
    blocks = k // BLOCK
    weights = Weights.of(case)
    pool = layout.pack(weights.values, weights.scales)
    count = matrix_count(case, panels * pool.shape[1], team.placement.cpus)
    drawn = np.random.default_rng(1).integers(len(pool), size=(count, panels))
    packed_tokens, result, barrier = shared = allocate(
        (U8, strips * blocks * layout.height * layout.operand_record),
        (F32, (strips * layout.strip_tokens, panels * layout.panel_rows)),
        (S64, 1),
    )

    def plan(thread: int) -> tuple[Arguments, list[Array]]:
        """Fill one thread's panels of every matrix, in memory that is near it."""
        part, own_tokens = team.part(panels, thread, 1), team.part(tokens, thread, 1)
        own_panels = part.stop - part.start
        matrices, turns = arrays = allocate((U8, (count, own_panels, pool.shape[1])), (S64, 1))
        pool.take(drawn[:, part], axis=0, out=matrices, mode="clip")  # "raise" would copy twice.
        sources = address(weights.activations), address(packed_tokens)
        return (
            (address(barrier), team.size),
            (own_tokens.start, own_tokens.stop, k, *sources),
            (address(matrices), matrices[0].nbytes, count, address(turns)),
            (own_panels, strips, blocks),
            (address(result) + part.start * layout.panel_rows * F32.size, result.shape[1]),
        ), arrays

    plans = team.map(plan)
    arguments, keep = [of_thread for of_thread, _ in plans], (weights, shared, plans)
    # Prefetches help some CPUs, and on others disturb the hardware's own.
    variants = ["plain", "prefetching"] if case.op == "decode" else ["prefetching"]
    kernels = [weights_kernel(layout, variant) for variant in variants]
    sample = fastest(
        [team.sampler(kernel, arguments, lockstep=True, keep=keep) for kernel in kernels]
    )
    result.fill(np.nan)
    for _, (_, turns) in plans:
        turns[0] = 0
    products = weights.products(weights.rounded_activations())
    for panel_numbers in drawn[:2]:  # The second shows that each call takes the next matrix.
        team.call(sample)
        rows = panel_numbers[:, None] * layout.panel_rows + np.arange(layout.panel_rows)
        check_rows(result[:tokens, :m], products, rows.ravel()[:m], _TOLERANCE)
    return Workload(sample, least_calls=count)
