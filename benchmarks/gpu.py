"""Check every GPU case, then time both back ends beside PyTorch, and sets beside their members.

    python benchmarks/gpu.py [PATTERN...]

It needs the extra `cuda`, or on other GPUs the extra `gpu` and PyTorch. Above 1, ours is faster.
It exits with 1 if a case is wrong or fails; a missed target is marked with "!".
`--rehearse` takes the software devices, PyTorch's CPU and small sizes: it only checks this script.
"""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from statistics import median

import pynvml

from benchfleet.agent.machine.probe import allowed_cpus
from benchfleet.agent.measure.card_watch import WATCHED_SECONDS
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.kernel_runner import KernelRunner
from benchfleet.agent.measure.kernel_workers import compile_cache
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog, entry
from benchfleet.kernels.bandwidth.cases import GPU_MEMORY_COPY
from benchfleet.kernels.case import BadCase
from benchfleet.kernels.gpu.names import SHARE_OF, TRITON
from benchfleet.kernels.gpu.native.card import Card, open_card
from benchfleet.kernels.gpu.timing import batch_size
from benchfleet.kernels.vector.target import Unsupported
from peers import pytorch_gpu

_BACKENDS = (TRITON, None)
# Turns of each side, and the batches in a turn. A product's turns are long, since the card's clock
# takes time to follow its power limit.
_TURNS, _PRODUCT_TURNS = (9, 1), (5, 15)
_CHECKING_BYTES = 6 << 30  # Of the card's memory, for each worker that checks cases.
_OF_BANDWIDTH, _OF_BEST_MEMBER = 0.9, 0.95  # Targets. `targets` has the others.


def targets(case):
    """Return the least speed against PyTorch for each back end that has a target."""
    if case.op == "gemm":
        if case.shape[0] < 4096 or case.dtype == "tf32":
            return {}
        return {TRITON: 0.8, None: 0.6} if case.dtype == "f32" else {TRITON: 0.95}
    past_the_cache = case.op == "copy" and case.shape[0] >= GPU_MEMORY_COPY
    if past_the_cache or case.suite in ("unary", "quantize") or case.op in ("sum", "softmax"):
        return {TRITON: 1.0, None: 0.9}
    return {}


def marked(value, target):
    return f"{value:.2f}{'!' if target and value < target else ''}"


def check(cases, node, machine, workers):
    """Check the cases, several at once, which also compiles them. Return whether none is broken."""

    def check_some(first):
        with KernelRunner(node, machine) as runner:
            return [runner.check(case) for case in cases[first::workers]]

    started = time.monotonic()
    with ThreadPoolExecutor(workers) as pool:
        outcomes = [outcome for some in pool.map(check_some, range(workers)) for outcome in some]
    for outcome in outcomes:
        if outcome.status != Status.OK:
            print(f"{outcome.case}: {outcome.status}: {outcome.reason}")
    counts = Counter(outcome.status for outcome in outcomes)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items())
    print(f"Checked in {time.monotonic() - started:.0f} s: {summary}\n", flush=True)
    return not any(status.broken for status in counts)


def rated_bandwidth(gpu):
    """Return the bytes a second of an NVIDIA card's memory bus, at two transfers a cycle."""
    if not (gpu and gpu.uuid):
        return None
    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByUUID(gpu.uuid)
    megahertz = pynvml.nvmlDeviceGetMaxClockInfo(handle, pynvml.NVML_CLOCK_MEM)
    return 2e6 * megahertz * pynvml.nvmlDeviceGetMemoryBusWidth(handle) / 8


def in_turns(samplers, turns, batches):
    """Return each turn's seconds a call for every side."""
    sizes = {side: batch_size(sample) for side, sample in samplers.items()}

    def turn(side):
        return median(samplers[side](sizes[side]) for _ in range(batches)) / sizes[side]

    return [{side: turn(side) for side in samplers} for _ in range(1 + turns)][1:]


def compare_with_pytorch(case, card, bandwidth):
    """Return a case's row. A back end that cannot run it, as the check said, has an empty cell."""
    with ExitStack() as stack:
        samplers = {"PyTorch": pytorch_gpu.sampler(case, card)}
        for backend in _BACKENDS:
            with suppress(Unsupported, BadCase):
                name = str(case.with_settings(backend=backend))
                workload = stack.enter_context(entry.prepared(name, {"cpus": allowed_cpus()}))
                samplers[backend] = workload.sample
        turns = in_turns(samplers, *(_PRODUCT_TURNS if case.op == "gemm" else _TURNS))
    work, wanted = catalog.cost(case, 1).work, targets(case)
    amount, scale = (work["bytes/s"], 1e9) if "bytes/s" in work else (max(work.values()), 1e12)
    rates = {side: amount / median(turn[side] for turn in turns) for side in samplers}
    cells = [str(case).partition("/device=")[0], f"{rates['PyTorch'] / scale:.1f}"]
    for backend in _BACKENDS:
        ratios = [turn["PyTorch"] / turn[backend] for turn in turns if backend in turn]
        cells.append(marked(median(ratios), wanted.get(backend)) if ratios else "")
    has_share = bandwidth and TRITON in rates and "bytes/s" in work
    cells.append(marked(rates[TRITON] / bandwidth, wanted and _OF_BANDWIDTH) if has_share else "")
    return f"| {' | '.join(cells)} |"


def settled_samples(runner):
    """Sample the prepared case for long enough that a card's clock settles."""
    samples, end = [], time.monotonic() + WATCHED_SECONDS
    while time.monotonic() < end:
        samples += runner.sample()
    return samples


def compare_device_sets(batched, devices, node, machine):
    print("\n| devices | back end | GFLOP/s | of its best member | shares |")
    rates = {}
    with KernelRunner(node, machine) as runner:
        for device, backend in [("cpu", None), *((d, b) for b in _BACKENDS for d in devices)]:
            where = {"threads": "all"} if device == "cpu" else {"backend": backend}
            case = batched.with_settings(device=device, **where)
            cells = [device, "" if device == "cpu" else backend or "wgpu"]
            try:
                runner.prepare(case, 600)
                samples = settled_samples(runner)
            except Refused as error:
                runner.retire()
                print(f"| {' | '.join(cells)} | {error} |")
                continue
            measured = runner.observe(case)
            rate = rates[device, cells[1]] = measured.work["flop/s"] / median(samples) / 1e9
            members = ((name, "" if name == "cpu" else cells[1]) for name in device.split("+"))
            best = max(rates.get(member, 0) for member in members)
            shares = (share for name, share in measured.counters.items() if SHARE_OF in name)
            cells += [f"{rate:.0f}", marked(rate / best, _OF_BEST_MEMBER)]
            print(f"| {' | '.join(cells)} | {' '.join(f'{share:.0%}' for share in shares)} |")


def shrunk(case):
    shapes = {1: (1 << 13,), 3: (64,) * 3, 4: (4, 64, 64, 64)}
    return replace(case, shape=shapes.get(len(case.shape), ()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--rehearse", action="store_true")
    options, node = parser.parse_args(), NodeSettings()
    here, member = describe(node, fresh_gpus=True), "software" if options.rehearse else "gpu"
    if not (options.rehearse or here.gpus):
        parser.error(here.no_adapters or "this machine has no GPU")
    every = catalog.select([f"device={member}", f"device={member}/backend={TRITON}"], 1)
    cases = [
        case for case in every if any(catalog.matches(text, str(case)) for text in options.patterns)
    ]
    if not cases:
        parser.error("no GPU case matches")
    gpu = None if options.rehearse else here.gpus[0]
    if bandwidth := rated_bandwidth(gpu):
        print(f"{gpu.name}, {gpu.driver}, with {bandwidth / 1e9:.0f} GB/s of memory bandwidth")
    print(*(f"{name} {here.environment.get(name)}" for name in ("torch", "triton", "wgpu")))
    if options.rehearse:
        cases = list(dict.fromkeys(map(shrunk, cases)))
    room = ((gpu and gpu.memory_bytes) or 0) // _CHECKING_BYTES
    if not check(cases, node, here, workers=max(1, min(len(allowed_cpus()), room))):
        sys.exit(1)

    os.environ["TRITON_CACHE_DIR"] = str(compile_cache(node, here) / "triton")
    card = open_card(member) if gpu else Card()
    print("| case | PyTorch, GB/s or Top/s | triton | wgpu | triton's share of the bandwidth |")
    for case in cases:
        if case.settings.backend and case.op not in ("launch", "upload", "download", "batched"):
            with suppress(Unsupported):
                print(compare_with_pytorch(case, card, bandwidth), flush=True)
    if batched := [case.with_settings(backend=None) for case in cases if case.op == "batched"]:
        sets = catalog.select(["matmul/batched/device=all"], 1, gpus=len(here.gpus))
        devices = [case.settings.device for case in sets] if gpu else [member, f"cpu+{member}"]
        compare_device_sets(batched[0], devices, node, here)


if __name__ == "__main__":
    main()
