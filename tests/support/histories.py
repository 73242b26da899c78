"""Made-up histories, stored as an import would store them."""

import itertools
from datetime import UTC, datetime, timedelta

import numpy as np

from benchfleet.agent.formats.entry import Entry, KnownCpu, Origin
from benchfleet.orchestrator.records import Request
from benchfleet.orchestrator.store import imports
from support.simulation import AVX2, AVX512

START = datetime(2026, 1, 1, tzinfo=UTC)
WIDE, PLAIN = KnownCpu("wide", "x86_64", "Wide", AVX512), KnownCpu("plain", "x86_64", "Plain", AVX2)
_numbers = itertools.count()


def noisy(count, seed=0, sigma=0.01, **steps):
    """`at20=0.1` is 10% more from point 20 on."""
    values = np.exp(np.random.default_rng(seed).normal(0, sigma, count))
    for name, size in steps.items():
        values[int(name.removeprefix("at")) :] *= 1 + size
    return values


def entries(case, node, values, first=0, cpu=PLAIN, environment=lambda day: {}, **fields):
    for day, value in enumerate(values, first):
        origin = Origin(
            "demo",
            node,
            START + timedelta(day),
            f"r{day:03}",
            cpu=cpu,
            environment=environment(day),
        )
        yield Entry(case, origin, float(value), **fields)


def store(database, *groups):
    with database.writing() as transaction:
        every, request = itertools.chain(*groups), Request(file="made up")
        return imports.store(transaction, every, str(next(_numbers)), request)
