"""Tests all memory nodes at once, each from its own cores."""

import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np

from benchfleet.kernels.bandwidth import prepare_bandwidth
from benchfleet.kernels.buffers import Array, allocate, chunks
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Placement, Sampler, Team, WrongResult, allow_cpus
from benchfleet.kernels.matmul.cases import cycled_bytes
from benchfleet.kernels.parts.processes import Outcome, at_once
from benchfleet.kernels.vector.dtypes import U64

_LOADS_IN_A_SAMPLE = 20_000
_ALL_BITS = (1 << 64) - 1


def speed(nodes: Sequence[Sequence[int]], seconds: float) -> list[Outcome]:
    """Return the read bandwidth of each node's cores together, and its first core's own figures."""

    def least(op: str, cpus: Sequence[int], calls: int) -> tuple[float, int]:
        size = cycled_bytes(cpus) // len(cpus) >> 12 << 12
        with closing(Team(Placement(cpus))) as team:
            workload = prepare_bandwidth.prepare(Case("bandwidth", op, shape=(size,)), team)
            return _least(workload.sample, calls, seconds / 3), size * len(cpus)

    def test(cpus: Sequence[int]) -> Outcome:
        found = {"latency": least("latency", cpus[:1], _LOADS_IN_A_SAMPLE)[0]}
        for name, readers in (("bandwidth", cpus), ("one-core", cpus[:1])):
            call_seconds, size = least("read", readers, 1)
            found[name] = size / call_seconds
        return found

    return at_once([partial(test, cpus) for cpus in nodes])


def _least(sample: Sampler, calls: int, seconds: float) -> float:
    times, end = [sample(calls)], time.monotonic() + seconds
    while time.monotonic() < end:
        times.append(sample(calls))
    return min(times) / calls


def patterns(cpus: Sequence[int], size: int) -> list[Outcome]:
    """Have each core fill so many bytes, and read them back: every bit is both 0 and 1 in turn."""

    def test(cpu: int) -> Outcome:
        allow_cpus([cpu])
        (words,) = allocate((U64, size // U64.size))
        random = int(np.random.default_rng().integers(1 << 63))
        for key in (0, _ALL_BITS, random, random ^ _ALL_BITS):
            write(words, key)
            verify(words, key)
        return {"patterns": 0}

    return at_once([partial(test, cpu) for cpu in cpus])


def _pattern(part: slice, key: int) -> Array:
    """Each word holds its own number, so that a write to the wrong address shows too."""
    words = np.arange(part.start, part.stop, dtype=np.uint64)
    return np.bitwise_xor(words, np.uint64(key), out=words)


def write(words: Array, key: int) -> None:
    for part in chunks(words.size):
        words[part] = _pattern(part, key)


def verify(words: Array, key: int) -> None:
    for part in chunks(words.size):
        if (changed := words[part] ^ _pattern(part, key)).any():
            bits = int(changed[changed != 0][0])
            raise WrongResult(f"a word came back with the bits {bits:#018x} changed")
