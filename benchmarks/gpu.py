"""Time both GPU back ends beside PyTorch, in turns, and each set of devices beside its members.

    python benchmarks/gpu.py [PATTERN...]

It needs the extra `cuda`, or on other GPUs the extra `gpu` and PyTorch. Above 1, ours is faster.
`--rehearse` takes the software devices, PyTorch's CPU and small sizes: it only checks this script.
"""

import argparse
from contextlib import ExitStack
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
from benchfleet.kernels.case import BadCase
from benchfleet.kernels.gpu.names import SHARE_OF, TRITON
from benchfleet.kernels.gpu.native import products
from benchfleet.kernels.gpu.native.card import Card, open_card
from benchfleet.kernels.unary.cases import SLOPE
from benchfleet.kernels.unary.prepare_unary import lowest_input
from benchfleet.kernels.vector.target import Unsupported

_TURNS = 15  # Samples on each side, taken alternately after one warmup.
_BACKENDS = (TRITON, None)
_USUAL = ["bandwidth/copy", "unary", "quantize", "tensor/softmax", "tensor/sum", "matmul/gemm"]
_TORCH_FUNCTIONS = {
    "sqr": torch.square,
    "hswish": functional.hardswish,
    "elu": functional.elu,
    "gelu": functional.gelu,
    "clamp": partial(torch.clamp, min=-1, max=1),
    "lrelu": partial(functional.leaky_relu, negative_slope=SLOPE),
    "softmax": partial(torch.softmax, dim=1),
    "sum": partial(torch.sum, dim=1),
    # PyTorch would take four kernels to quantize, so its bare conversion stands in for that.
    "quantize": lambda x: x.to(torch.uint8),
    "dequantize": lambda x: x.to(torch.float32),
}
_INPUTS = {"f32": torch.float32, "f16": torch.float16, "u8": torch.uint8}


def pytorch_sampler(case, card):
    if case.op == "gemm":
        return products.by_library(card, case)
    if case.op == "copy":
        x = torch.rand(array_bytes(case) // 4, device=card.device)
        return card.sampler(partial(torch.empty_like(x).copy_, x))
    low = lowest_input(case.op) if case.suite == "unary" else 0
    x = torch.empty(case.shape, device=card.device).uniform_(low, 10)
    function = _TORCH_FUNCTIONS.get(case.op) or getattr(torch, case.op)
    return card.sampler(partial(function, x.to(_INPUTS[case.dtype.partition("-")[0]])))


def targets(case):
    if case.op != "gemm":
        return "1.0, 0.9"
    if case.shape[0] < 4096:
        return ""
    return {"f32": "0.8, 0.6", "f16": "0.9", "bf16": "0.9"}.get(case.dtype, "")


def compare_with_pytorch(case, card):
    samplers, cells = {}, {}
    with ExitStack() as stack:
        try:
            samplers["PyTorch"] = pytorch_sampler(case, card)
        except Unsupported as error:
            return f"| {case} | {error} |"
        for backend in _BACKENDS:
            try:
                ours = entry.prepared(
                    str(case.with_settings(backend=backend)), {"cpus": allowed_cpus()}
                )
                samplers[backend] = stack.enter_context(ours).sample
            except (Unsupported, BadCase) as error:
                cells[backend] = str(error) if isinstance(error, Unsupported) else ""
        _, *turns = ({side: own(1) for side, own in samplers.items()} for _ in range(1 + _TURNS))
    for backend in samplers.keys() & _BACKENDS:
        cells[backend] = f"{median(turn['PyTorch'] / turn[backend] for turn in turns):.2f}"
    theirs = f"{1e3 * median(turn['PyTorch'] for turn in turns):.3f}"
    name = str(case).partition("/device=")[0]
    return f"| {name} | {theirs} | {cells[TRITON]} | {cells[None]} | {targets(case)} |"


def compare_device_sets(batched, devices, node, machine):
    print("\n| devices | back end | GFLOP/s | of its best member (target 0.95) | shares |")
    with KernelRunner(node, machine) as runner:
        for backend in _BACKENDS:
            rates = {}
            for device in ("cpu", *devices):
                where = {"threads": "all"} if device == "cpu" else {"backend": backend}
                measured = runner.measure(batched.with_settings(device=device, **where), 600)
                if not (samples := measured.readings[0].samples):
                    print(f"| {device} | {backend or 'wgpu'} | {measured.reason} |")
                    continue
                rate = rates[device] = measured.work["flop/s"] / median(samples) / 1e9
                best = max(rates.get(member, 0) for member in device.split("+"))
                shares = (own for name, own in measured.counters.items() if SHARE_OF in name)
                parts = " ".join(f"{share:.0%}" for share in shares)
                print(
                    f"| {device} | {backend or 'wgpu'} | {rate:.1f} | {rate / best:.2f} | {parts} |"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=_USUAL)
    parser.add_argument("--rehearse", action="store_true")
    options, node = parser.parse_args(), NodeSettings()
    here, member = describe(node, fresh_gpus=True), "software" if options.rehearse else "gpu"
    cases = catalog.select(
        [f"{own}/device={member}/backend={TRITON}" for own in options.patterns], 1
    )
    sets = catalog.select(["matmul/batched/device=all"], 1, gpus=len(here.gpus))
    batched, devices = sets[0], [case.settings.device for case in sets]
    if options.rehearse:
        small = (replace(own, shape=(64,) * 3 if own.shape[1:] else (1 << 13,)) for own in cases)
        cases, card = dict.fromkeys(small), Card(torch.device("cpu"))
        batched, devices = replace(batched, shape=(4, 64, 64, 64)), [member, f"cpu+{member}"]
    elif here.gpus:
        print(here.gpus[0])
        card = open_card(member)
    else:
        parser.error(here.no_adapters or "this machine has no GPU")
    print("| case | PyTorch ms | triton | wgpu | targets |")
    for case in cases:
        print(compare_with_pytorch(case, card), flush=True)
    compare_device_sets(batched, devices, node, here)


if __name__ == "__main__":
    main()
