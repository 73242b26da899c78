"""Times gemm against OpenBLAS, and in s8 against ONNX Runtime and PyTorch, a worker for each."""

import time
from contextlib import ExitStack
from statistics import median

from benchfleet.agent.measure.kernel_runner import KernelRunner
from benchfleet.agent.measure.process import Refused
from benchfleet.kernels import catalog
from peers.table import print_head, print_row

TURNS = 15  # How many times each side is timed, alternately.
SPIN_DOWN = 0.1  # Seconds for which OpenBLAS's idle threads keep their cores.


def compare(node, machine, wanted):
    print_head("case", "peer", "ours G/s", "peer G/s", "median ratio", "ratio of bests")
    names = [
        f"matmul/gemm/{dtype}/{side}x{side}x{side}{threads}"
        for dtype in ("f32", "f64", "s8")
        for threads in ([""] if dtype == "s8" else ["", "/threads=all"])
        for side in (64, 256, 512, 1024, 2048)[: 4 if dtype == "s8" else 5]
    ]
    for name in filter(wanted, names):
        compare_case(name, ["onnxruntime", "torch"] if "/s8/" in name else ["blas"], node, machine)


def compare_case(name, libraries, node, machine):
    with ExitStack() as stack:
        benches = {}
        for op in ("gemm", *libraries):
            bench = stack.enter_context(KernelRunner(node, machine))
            try:
                bench.prepare(catalog.parse(name.replace("gemm", op)))
                benches[op] = bench
            except Refused as error:
                print(f"{op}: {error.status}: {error}")
        first = {op: min(benches[op].sample(count=3)) for op in libraries if op in benches}
        for op in [op for op, seconds in first.items() if seconds > 3 * min(first.values())]:
            del benches[op]  # It is not the faster peer, and would take minutes.
        times = {op: [] for op in benches}
        for _ in range(TURNS):
            for op, bench in benches.items():
                times[op].append(min(bench.sample(count=5)))
                time.sleep(SPIN_DOWN if "threads" in name else 0)
    ours = times.pop("gemm")
    peer = min(times, key=lambda op: median(times[op]))
    work = max(catalog.cost(catalog.parse(name), 1).work.values()) / 1e9
    ratio = median(theirs / mine for mine, theirs in zip(ours, times[peer], strict=True))
    print_row(
        name,
        peer,
        work / median(ours),
        work / median(times[peer]),
        ratio,
        min(times[peer]) / min(ours),
    )
