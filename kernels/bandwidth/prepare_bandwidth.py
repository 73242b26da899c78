"""Prepares and checks the bandwidth cases. Each thread has arrays of its own."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from benchfleet.kernels.bandwidth import kernels
from benchfleet.kernels.bandwidth.cases import ARRAYS, LINE, array_bytes
from benchfleet.kernels.buffers import Array, address, allocate, chunks
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Team, Workload, WrongResult, fastest, kernel_for
from benchfleet.kernels.vector.dtypes import F64, U64

T = TypeVar("T")

_CHECKSUM_WORDS = 64  # Room for the read kernel's partial checksums at any vector width.
_CHECKED_HOPS = 1 << 18  # The check of a long chain stops after this many loads.
_SENT_BLOCKS = 16, 2048  # Their count, and the words in each.
_REFERENCES: dict[str, Callable[..., Array | float]] = {
    "write": lambda: kernels.SCALAR,
    "copy": lambda b: b,
    "triad": lambda b, c: b + kernels.SCALAR * c,
}


def prepare(case: Case, team: Team) -> Workload:
    op, words = case.op, array_bytes(case) // F64.size
    if op == "latency":
        return _prepare_latency(words, team)
    variants = team.variants(case.shape[0])
    buffers = _first_touch(
        team, partial(_make_arrays, op, words, _fill_for_sending if team.is_remote else _fill)
    )
    if op == "read":
        variants = [name for name in variants if name != "streaming"]  # It stores nothing.
        chosen = [kernel_for(kernels.read_routine, name) for name in variants]
        arguments = [(words, *map(address, arrays)) for arrays in buffers]
    else:  # The routine always takes two inputs, and ignores those that its formula lacks.
        chosen = [kernel_for(kernels.store_routine, op, name) for name in variants]
        arguments = [(words, *map(address, [arrays[-1], *(arrays * 2)[:2]])) for arrays in buffers]
    samplers = [team.sampler(kernel, arguments, lockstep=False, keep=buffers) for kernel in chosen]
    sample = fastest(samplers)
    team.map(lambda thread: buffers[thread][-1].fill(0))
    team.call(sample)
    team.map(lambda thread: _check(op, *buffers[thread]))
    return Workload(sample)


def _first_touch(team: Team, make: Callable[[int], T]) -> list[T]:
    """Call `make` on the CPUs whose NUMA node is to hold the memory, as the first write decides."""
    team.pin(team.placement.memory_cpus or team.placement.cpus)
    made = team.map(make)
    team.pin(team.placement.cpus)
    return made


def _fill(array: Array, seed: int) -> None:
    """Fill with whole numbers, which the triad keeps exact. One block is drawn, to save time."""
    parts = chunks(array.size)
    block = np.random.default_rng(seed).integers(1, 1 << 40, parts[0].stop).astype(array.dtype)
    for part in parts:
        np.add(block[: part.stop - part.start], part.start, out=array[part])


def _fill_for_sending(array: Array, seed: int) -> None:
    """Fill with a few blocks in one random order, so that few pages have to go to a target."""
    blocks = np.random.default_rng(seed).integers(1, 1 << 40, _SENT_BLOCKS).astype(array.dtype)
    parts = chunks(array.size, blocks.shape[1])
    order = np.random.default_rng(0).integers(len(blocks), size=len(parts))
    for part, block in zip(parts, order, strict=True):
        array[part] = blocks[block, : part.stop - part.start]


def _make_arrays(
    op: str, words: int, fill: Callable[[Array, int], None], thread: int
) -> list[Array]:
    """Return one thread's inputs, followed by its output."""
    if op == "read":
        source, checksum = allocate((U64, words), (U64, _CHECKSUM_WORDS))
        fill(source, thread)
        return [source, checksum]
    arrays = allocate(*[(F64, words)] * ARRAYS[op])
    for seed, array in enumerate(arrays):
        fill(array, seed)
    return arrays


def _check(op: str, *arrays: Array) -> None:
    *inputs, result = arrays
    if op == "read":
        if np.bitwise_xor.reduce(result) != np.bitwise_xor.reduce(inputs[0]):
            raise WrongResult("the checksum of what was read differs from the buffer's")
        return
    for part in chunks(result.size):
        if (result[part] != _REFERENCES[op](*(array[part] for array in inputs))).any():
            raise WrongResult(f"a word after number {part.start} differs from the reference")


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
    kernel = kernel_for(kernels.latency_routine)
    sample = team.sampler(kernel, arguments, lockstep=False, keep=buffers)
    team.call(sample, hops)
    if any(position[0] != expected for _, position, expected in buffers):
        raise WrongResult(f"{hops} loads ended on the wrong line")
    return Workload(sample)
