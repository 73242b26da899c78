"""Prepares the tensor cases on the CPU, and checks them against their formulas in float64."""

from functools import partial

import numpy as np

from benchfleet.kernels.buffers import Array, address, allocate, chunks, fill_uniform
from benchfleet.kernels.case import Case
from benchfleet.kernels.elementwise import Reference
from benchfleet.kernels.harness import Team, Workload, fastest, kernel_for, require_within
from benchfleet.kernels.tensor.attention import PARTIAL_EXTRA, attention_kernel
from benchfleet.kernels.tensor.cases import EPSILON, GROUP, PAGE
from benchfleet.kernels.tensor.rows import rows_routine
from benchfleet.kernels.vector.dtypes import F16, F32, S64
from benchfleet.kernels.vector.memory import LINE

_ROW_ERROR = 1e-5  # Of each element.
_ATTENTION_ERROR = 1e-4  # Of a group's largest element.
_SHORT_ROW = 1 << 16  # In longer rows, f32 sums may round more, and the error allowed grows.


def prepare(case: Case, team: Team) -> Workload:
    return _prepare_attention(case, team) if case.op == "attention" else _prepare_rows(case, team)


def _softmax(x: Array) -> Array:
    powers: Array = np.exp(x - x.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def _rmsnorm(weights: Array, x: Array) -> Array:
    normalized: Array = x / np.sqrt(np.mean(x * x, axis=1, keepdims=True) + EPSILON) * weights
    return normalized


def _prepare_rows(case: Case, team: Team) -> Workload:
    rows, length, _ = case.shape
    x, y = allocate((F32, (rows, length)), (F32, (rows, length)))
    cuts = [team.part(rows, thread, 1) for thread in range(team.size)]

    def fill(thread: int) -> Array:
        """Fill a thread's rows, and return its own copy of the weights. Softmax writes over it."""
        (weights,) = allocate((F32, length))
        fill_uniform(weights, 0.5, 1.5)
        fill_uniform(x[cuts[thread]], seed=thread)
        return weights

    weights = team.map(fill)
    arguments = [
        (len(x[cut]), length, *map(address, (x[cut], y[cut], weight)))
        for cut, weight in zip(cuts, weights, strict=True)
    ]
    unfit = {"narrow", "streaming"} if x[0].nbytes % LINE else {"narrow"}
    variants = [name for name in team.variants(2 * x.nbytes // team.size) if name not in unfit]
    kernels, keep = [kernel_for(rows_routine, case.op, name) for name in variants], (x, y, weights)
    sample = fastest(
        [team.sampler(kernel, arguments, lockstep=True, keep=keep) for kernel in kernels]
    )
    y.fill(np.nan)
    team.call(sample)
    exact = _softmax if case.op == "softmax" else partial(_rmsnorm, weights[0])
    reference = Reference(np.asarray, relative=_ROW_ERROR * max(1, length / _SHORT_ROW))
    for part in chunks(rows, max(1, _SHORT_ROW // length)):
        reference.check(exact(x[part].astype(np.float64)).ravel(), y[part].ravel())
    return Workload(sample)


def _prepare_attention(case: Case, team: Team) -> Workload:
    heads, tokens, size = case.shape
    queries, partials, result, barrier = shared = allocate(
        (F32, (heads, size)),
        (F32, (team.size, heads, size + PARTIAL_EXTRA)),
        (F32, (heads, size)),
        (S64, 1),
    )
    fill_uniform(queries, -3, 3)  # So that the weights differ, and many tokens still count.

    def make_cache(thread: int) -> list[Array]:
        """Return a thread's pages of keys and of values, and room for its scores."""
        own_tokens = team.part(tokens, thread, PAGE)
        shape = heads // GROUP, (own_tokens.stop - own_tokens.start) // PAGE
        arrays = allocate(
            (F16, (*shape, size, PAGE)), (F16, (*shape, PAGE, size)), (F32, GROUP * shape[1] * PAGE)
        )
        for index, array in enumerate(arrays[:2]):
            fill_uniform(array, -1, 1, seed=2 * thread + index + 1)
        return arrays

    caches = team.map(make_cache)
    arguments = [
        (
            (address(barrier), team.size, thread),
            (heads, cache[0].shape[1] * PAGE, size),
            tuple(map(address, cache)),
            tuple(map(address, (queries, partials, result))),
        )
        for thread, cache in enumerate(caches)
    ]
    kernels, keep = map(attention_kernel, ("plain", "prefetching")), (shared, caches)
    sample = fastest(
        [team.sampler(kernel, arguments, lockstep=True, keep=keep) for kernel in kernels]
    )
    result.fill(np.nan)
    team.call(sample)
    for group, group_heads in enumerate(chunks(heads, GROUP)):
        keys = np.concatenate([cache[0][group] for cache in caches], dtype=np.float64)
        values = np.concatenate([cache[1][group] for cache in caches], dtype=np.float64)
        scores = np.hstack(list(queries[group_heads] @ keys)) / np.sqrt(size)
        expected = _softmax(scores) @ values.reshape(tokens, size)
        require_within(
            np.abs(result[group_heads] - expected).max(), _ATTENTION_ERROR * np.abs(expected).max()
        )
    return Workload(sample)
