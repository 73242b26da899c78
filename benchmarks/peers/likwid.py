"""Times a kernel against likwid-bench. That reports the mean over a run, so ours does too."""

import math
import os
import re
import subprocess
from contextlib import contextmanager
from dataclasses import asdict, replace
from statistics import median

from benchfleet.agent.measure.placement import place
from benchfleet.kernels import catalog, entry
from peers.table import print_head, print_row

TURNS, WINDOW = 9, 0.05  # The sides alternate this many times, running this many seconds each.


def print_header():
    print_head(
        "case", "likwid kernel", "ours GB/s", "likwid GB/s", "ratio of medians", "ratio of bests"
    )


def candidates(job, machine):
    """Return likwid's widest kernels for a job, with and without streaming stores."""
    listing = subprocess.run(["likwid-bench", "-a"], capture_output=True, text=True, check=True)
    known = re.findall(r"^(\w+) - ", listing.stdout, re.MULTILINE)
    features = machine.cpu.features
    suffixes = {"avx512f": "_avx512", "avx": "_avx"}
    widths = [suffix for feature, suffix in suffixes.items() if feature in features]
    names = [
        f"{job}{mem}{width}{fma}"
        for width in widths or ["_neon", ""]
        for mem in ("", "_mem")
        for fma in ("", "_fma")
    ]
    return [name for name in names if name in known and f"{name}_fma" not in known]


def run(kernel, size, threads, repeats):
    command = ["likwid-bench", "-t", kernel, "-W", f"N:{size}B:{threads}", "-i", str(repeats)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return float(re.search(r"MByte/s:\s+([\d.]+)", output)[1]) * 1e6


def compare_case(name, job, machine):
    case = catalog.parse(name)
    placement = place(machine, case.settings)
    threads = len(placement.cpus)
    first_cores = [core.cpus[0] for core in machine.cores[:threads]]  # Those that likwid uses.
    placement = replace(placement, cpus=first_cores)
    cost = catalog.cost(case, threads)
    with entry.prepared(name, asdict(placement)) as workload:
        repeats = 1
        while (seconds := workload.sample(repeats)) < WINDOW / 2:
            repeats *= 2
        repeats = max(2, math.ceil(repeats * WINDOW / seconds))

        def theirs(kernel):
            with every_cpu(machine):
                return run(kernel, cost.footprint, threads, repeats)

        # A streaming store never wins inside L2.
        in_cache = cost.footprint <= placement.l2_bytes * threads
        names = [peer for peer in candidates(job, machine) if not (in_cache and "_mem" in peer)]
        best = max(names, key=lambda kernel: max(theirs(kernel) for _ in range(2)))
        turns = [
            (theirs(best), cost.footprint * repeats / workload.sample(repeats))
            for _ in range(TURNS)
        ]
    peer, ours = zip(*turns, strict=True)
    print_row(
        name,
        best,
        median(ours) / 1e9,
        median(peer) / 1e9,
        median(ours) / median(peer),
        max(ours) / max(peer),
    )


@contextmanager
def every_cpu(machine):
    """Unpin this thread for a while, since a child process would inherit its pinning."""
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [cpu for core in machine.cores for cpu in core.cpus])
    yield
    os.sched_setaffinity(0, pinned)
