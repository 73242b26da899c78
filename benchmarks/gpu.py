"""Time our GPU kernels against PyTorch's, interleaved, and each set of devices against its members.

    python benchmarks/gpu.py [PATTERN...]

It needs the extra `gpu`, and PyTorch with CUDA or MPS. A ratio above 1 means that ours is faster.
`--rehearse` takes the software adapter, PyTorch's CPU and small sizes: it only checks this script.
"""

import argparse
from dataclasses import replace
from functools import partial
from statistics import median

import torch
from torch.nn import functional

from benchfleet.agent.machine.probe import allowed_cpus
from benchfleet.agent.measure.kernel_runner import KernelRunner, describe
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog, entry
from benchfleet.kernels.bandwidth.cases import array_bytes
from benchfleet.kernels.gpu import pytorch
from benchfleet.kernels.unary.cases import SLOPE
from benchfleet.kernels.unary.prepare_unary import lowest_input

_TURNS = 15  # Samples on each side, taken alternately after one warmup.
_TARGETS = {"bandwidth": 0.9, "unary": 0.9, "matmul": 0.6}  # Of PyTorch's speed; see docs/gpus.md.
_TORCH_FUNCTIONS = {
    "sqr": torch.square,
    "hswish": functional.hardswish,
    "elu": functional.elu,
    "gelu": functional.gelu,
    "clamp": partial(torch.clamp, min=-1, max=1),
    "lrelu": partial(functional.leaky_relu, negative_slope=SLOPE),
}


def torch_call(case, device):
    if case.op == "copy":
        x = torch.rand(array_bytes(case) // 4, device=device)
        return partial(torch.empty_like(x).copy_, x)
    if case.op == "gemm":
        torch.set_float32_matmul_precision("highest")
        return partial(
            torch.mm, *(torch.rand(case.shape[i : i + 2], device=device) for i in (0, 1))
        )
    dtype = {"f32": torch.float32, "f16": torch.float16}[case.dtype]
    x = torch.empty(case.shape, dtype=dtype, device=device).uniform_(lowest_input(case.op), 10)
    return partial(_TORCH_FUNCTIONS.get(case.op) or getattr(torch, case.op), x)


def compare_with_pytorch(cases, device):
    print("| case | ours ms | PyTorch ms | ratio | target |")
    for case in cases:
        theirs = pytorch.sampler(device, torch_call(case, device))
        with entry.prepared(str(case), {"cpus": allowed_cpus()}) as ours:
            _, *turns = ((ours.sample(1), theirs(1)) for _ in range(1 + _TURNS))
        times = (f"{1e3 * median(side):.3f}" for side in zip(*turns, strict=True))
        ratio = median(peer / mine for mine, peer in turns)
        print("|", " | ".join([str(case), *times, f"{ratio:.2f}", str(_TARGETS[case.suite])]), "|")


def compare_device_sets(batched, devices, node, machine):
    print("| devices | GFLOP/s | of its best member (target 0.95) | of their sum | shares |")
    rates = {}
    with KernelRunner(node, machine) as runner:
        for device in ("cpu", *devices):
            case = batched.with_settings(device=device, threads="all" if device == "cpu" else 1)
            measured = runner.measure(case, 600)
            samples = measured.readings[0].samples
            assert samples, measured.reason
            rate = rates[device] = measured.work["flop/s"] / median(samples) / 1e9
            alone = [rates[member] for member in device.split("+")]
            parts = " ".join(f"{share:.0%}" for share in measured.counters.values())
            ratios = f"{rate / max(alone):.2f} | {rate / sum(alone):.2f}"
            print(f"| {device} | {rate:.1f} | {ratios} | {parts} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["bandwidth/copy", "unary", "matmul/gemm"])
    parser.add_argument("--rehearse", action="store_true")
    options, settings = parser.parse_args(), NodeSettings()
    here, member = describe(settings), "software" if options.rehearse else "gpu"
    chosen = catalog.select([f"{pattern}/device={member}" for pattern in options.patterns], 1)
    every = catalog.select(["matmul/batched/device=all"], 1, gpus=len(here.gpus))
    if options.rehearse:
        small = (
            replace(case, shape=(256, 256, 256) if case.shape[1:] else (1 << 16,))
            for case in chosen
        )
        compare_with_pytorch(dict.fromkeys(small), torch.device("cpu"))
        compare_device_sets(
            replace(every[0], shape=(4, 256, 256, 256)), [member, f"cpu+{member}"], settings, here
        )
    elif not here.gpus:
        parser.error(here.no_adapters or "this machine has no GPU")
    else:
        print(here.gpus[0])
        compare_with_pytorch(chosen, pytorch.device_of(member))
        compare_device_sets(every[0], [case.settings.device for case in every], settings, here)
