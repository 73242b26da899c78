"""Times each unary pair against the fastest of XNNPACK, ONNX Runtime, PyTorch and NumPy.

A peer's cost of being called is taken off: in each turn it is also timed on one element, and
that time is subtracted. Nothing is taken off ours.
"""

import math
import time
from dataclasses import asdict
from statistics import geometric_mean, median

import numba
import numpy as np

from benchfleet.agent.measure.placement import place
from benchfleet.kernels import catalog, entry
from benchfleet.kernels.buffers import allocate, fill_uniform
from benchfleet.kernels.suite import element_types
from benchfleet.kernels.unary.prepare_unary import lowest_input
from benchfleet.kernels.unary.references import reference
from peers import unary_libraries, xnnpack
from peers.table import print_head, print_row

TURNS, SAMPLE = 101, 0.0003  # The sides alternate this many times, for this many seconds each.
PEERS = {"XNNPACK": xnnpack.prepare, **unary_libraries.PEERS}


@numba.njit
def plain_sigmoid(x, y, repeats):
    for _ in range(repeats):
        for i in range(x.size):
            y[i] = np.float32(1) / (np.float32(1) + np.exp(-x[i]))


def plain_numba(op, dtypes, x, y):
    return lambda repeats: plain_sigmoid(x, y, repeats)


def compare(node, machine, wanted):
    print_head("case", "fastest peer", "ours Gelem/s", "peer Gelem/s", "ratio")
    cases = [case for case in catalog.SUITES["unary"].cases if wanted(str(case))]
    ratios = [compare_case(case, PEERS, machine) for case in cases]
    if wanted("unary/sigmoid/f32/3840"):
        compare_case(
            catalog.parse("unary/sigmoid/f32/3840"), {"a plain @njit loop": plain_numba}, machine
        )
    print(f"\n{len(ratios)} cases: geomean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def timer(calls):
    """Return a function that gives the seconds per call, over about SAMPLE seconds."""

    def timed(repeats):
        start = time.perf_counter()
        calls(repeats)
        return (time.perf_counter() - start) / repeats

    repeats = math.ceil(SAMPLE / min(timed(10) for _ in range(3)))
    return lambda: timed(repeats)


def net_timer(prepare, case):
    """Return a peer's timer less its call overhead, or None if it lacks the operator."""
    source, result = element_types(case)
    x, y = allocate((source, case.shape[0]), (result, case.shape[0]))
    fill_uniform(x, low=lowest_input(case.op))
    if not (calls := prepare(case.op, case.dtype, x, y)):
        return None
    returned = calls(1)
    got = returned if isinstance(returned, np.ndarray) else y
    # Loose: it is there to catch a peer that was set up for something else.
    np.testing.assert_allclose(
        got, reference(case.op, case.dtype).exact(x), 0.01, 0.01 if result.kind == "f" else 1
    )
    whole, overhead = timer(calls), timer(prepare(case.op, case.dtype, x[:1], y[:1]))
    return lambda: whole() - overhead()


def compare_case(case, peers, machine):
    with entry.prepared(str(case), asdict(place(machine, case.settings))) as workload:
        repeats = math.ceil(SAMPLE * 100 / workload.sample(100))
        timers = {name: found for name, peer in peers.items() if (found := net_timer(peer, case))}
        timers["ours"] = lambda: workload.sample(repeats) / repeats
        turns = [{name: measure() for name, measure in timers.items()} for _ in range(TURNS)]
    ratios = {
        name: median(turn[name] / turn["ours"] for turn in turns)
        for name in timers
        if name != "ours"
    }
    best = min(ratios, key=ratios.get)
    rates = (case.shape[0] / median(turn[name] for turn in turns) / 1e9 for name in ("ours", best))
    print_row(case, best, *rates, ratios[best])
    return ratios[best]
