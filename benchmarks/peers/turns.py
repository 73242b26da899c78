"""Times a built-in case against others, in turns, with a worker for each."""

import time
from contextlib import ExitStack
from statistics import geometric_mean, median

from benchfleet.agent.measure.kernel_runner import KernelRunner
from benchfleet.agent.measure.process import Refused
from benchfleet.kernels import catalog
from peers.table import print_head, print_row

TURNS = 15  # How many times each side is timed.
SPIN_DOWN = 0.1  # Seconds for which a library's idle threads keep their cores.


def compare_all(peers_of, node, machine):
    """Print a table of each case against the fastest of its peers, and the ratios' mean."""
    if not peers_of:
        return
    print_head("case", "peer", "ours G/s", "peer G/s", "ratio")
    ratios = [compare_case(name, peers, node, machine) for name, peers in peers_of.items()]
    print(f"\n{len(ratios)} cases: geomean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}\n")


def compare_case(name, peers, node, machine):
    with ExitStack() as stack:
        runners = {}
        for case in (name, *peers):
            runner = stack.enter_context(KernelRunner(node, machine))
            try:
                runner.prepare(catalog.parse(case))
                runners[case] = runner
            except Refused as error:
                print(f"{case}: {error.status}: {error}")

        def rate(case):
            """Return the best rate of some samples, the first of which refill the caches."""
            runner = runners[case]
            seconds = min(runner.sample(count=12))
            time.sleep(SPIN_DOWN if "threads" in case else 0)
            return max(runner.observe(catalog.parse(case)).work.values()) / seconds / 1e9

        peer = max((case for case in peers if case in runners), key=rate)
        turns = [(rate(name), rate(peer)) for _ in range(TURNS)]
    ratio = median(ours / theirs for ours, theirs in turns)
    label = peer.split("/")[1] if peer.startswith("matmul") else peer
    print_row(name, label, *map(median, zip(*turns, strict=True)), ratio)
    return ratio
