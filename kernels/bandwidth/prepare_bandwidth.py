"""Prepares and checks the bandwidth cases. Each thread has arrays of its own."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np

from benchfleet.kernels.bandwidth.cases import ARRAYS, LINE, array_bytes
from benchfleet.kernels.bandwidth.kernels import (
    SCALAR,
    latency_routine,
    read_routine,
    store_routine,
)
from benchfleet.kernels.buffers import Array, address, allocate, chunks
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Kernel, Team, Workload, Wrong, fastest, forms_for
from benchfleet.kernels.vector.dtypes import F64, U64

T = TypeVar("T")

_CHECKSUM_WORDS = 64
_CHECKED_HOPS = 1 << 18
_REFERENCES: dict[str, Callable[..., Array | float]] = {
    "write": lambda: SCALAR,
    "copy": lambda b: b,
    "triad": lambda b, c: b + SCALAR * c,
}


@cache
def _kernel(op: str, form: str) -> Kernel:
    if op == "latency":
        return Kernel(op, latency_routine())
    return Kernel(f"{op}_{form}", read_routine(form) if op == "read" else store_routine(op, form))


def prepare(case: Case, team: Team) -> Workload:
    words = array_bytes(case) // F64.size
    forms = forms_for(case.shape[0], team.placement)
    if case.op == "latency":
        return _prepare_latency(words, team)
    if case.op == "read":
        return _prepare_read(words, team, [form for form in forms if form != "streaming"])
    return _prepare_store(case.op, words, team, forms)


def _first_touch(team: Team, make: Callable[[int], T]) -> list[T]:
    """Memory lands on the NUMA node of the thread that first writes it."""
    team.pin(team.placement.memory_cpus or team.placement.cpus)
    made = team.each(make)
    team.pin(team.placement.cpus)
    return made


def _fill(array: Array, seed: int) -> None:
    """Whole numbers, which the triad keeps exact. Faster than drawing each one."""
    parts = chunks(array.size)
    block = np.random.default_rng(seed).integers(1, 1 << 40, parts[0].stop).astype(array.dtype)
    for part in parts:
        np.add(block[: part.stop - part.start], part.start, out=array[part])


def _prepare_read(words: int, team: Team, forms: list[str]) -> Workload:
    def make(thread: int) -> list[Array]:
        source, checksum = allocate((U64, words), (U64, _CHECKSUM_WORDS))
        _fill(source, thread)
        return [source, checksum]

    def check(thread: int) -> None:
        source, checksum = buffers[thread]
        if np.bitwise_xor.reduce(checksum) != np.bitwise_xor.reduce(source):
            raise Wrong("the checksum of what was read differs from the buffer's")

    buffers = _first_touch(team, make)
    arguments = [(words, *map(address, own)) for own in buffers]
    workload = _fastest_form("read", forms, team, arguments, buffers)
    team.each(lambda thread: buffers[thread][-1].fill(0))
    workload.sample(1)
    team.each(check)
    return workload


def _prepare_store(op: str, words: int, team: Team, forms: list[str]) -> Workload:
    def make(thread: int) -> list[Array]:
        arrays = allocate(*[(F64, words)] * ARRAYS[op])
        for seed, array in enumerate(arrays):
            _fill(array, seed)
        return arrays

    def check(thread: int) -> None:
        *inputs, result = buffers[thread]
        for part in chunks(words):
            if (result[part] != _REFERENCES[op](*(one[part] for one in inputs))).any():
                raise Wrong(f"a word after number {part.start} differs from the reference")

    buffers = _first_touch(team, make)
    arguments = [(words, address(own[-1]), *map(address, (own * 2)[:2])) for own in buffers]
    workload = _fastest_form(op, forms, team, arguments, buffers)
    team.each(lambda thread: buffers[thread][-1].fill(0))
    workload.sample(1)
    team.each(check)
    return workload


def _fastest_form(
    op: str, forms: list[str], team: Team, arguments: list[tuple[int, ...]], keep: object
) -> Workload:
    return fastest(
        {it: team.sampler(_kernel(op, it), arguments, lockstep=False, keep=keep) for it in forms}
    )


def _prepare_latency(words: int, team: Team) -> Workload:
    lines = words * U64.size // LINE
    hops = min(lines + 1, _CHECKED_HOPS)

    def make(thread: int) -> tuple[Array, Array, int]:
        chain, position = allocate((U64, (lines, LINE // U64.size)), (U64, 1))
        order = np.random.default_rng(thread).permutation(lines)
        for part in chunks(lines):  # One cycle through every line.
            following = order.take(np.arange(part.start, part.stop) + 1, mode="wrap")
            chain[order[part], 0] = following * LINE + address(chain)
        position[0] = address(chain[order[0]])
        return chain, position, address(chain[order[hops % lines]])

    buffers = _first_touch(team, make)
    arguments = [(address(position),) for _, position, _ in buffers]
    sample = team.sampler(_kernel("latency", "plain"), arguments, lockstep=False, keep=buffers)
    sample(hops)
    if any(position[0] != expected for _, position, expected in buffers):
        raise Wrong(f"{hops} loads ended on the wrong line")
    return Workload(sample)
