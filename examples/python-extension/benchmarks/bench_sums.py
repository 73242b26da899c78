"""Each function sets up, which is not timed, and returns what is."""

import random

import checksum


def bench_fnv1a():
    data = random.Random(0).randbytes(16_384)
    return lambda: checksum.fnv1a(data)


def bench_fletcher16():
    data = random.Random(0).randbytes(512)
    return lambda: checksum.fletcher16(data)
