"""Prepares and checks any case that names a device."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec

from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu import bandwidth, maps, split, tensor
from benchfleet.kernels.gpu.backend import Backend
from benchfleet.kernels.gpu.cards import list_cards
from benchfleet.kernels.gpu.names import CPU, SOFTWARE, TRITON, adapter_index
from benchfleet.kernels.gpu.timing import batch_size
from benchfleet.kernels.gpu.webgpu.backend import WebGpu
from benchfleet.kernels.gpu.webgpu.device import Device
from benchfleet.kernels.harness import Placement, Sampler, Team, Workload, allow_cpus
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.matmul.prepare_matmul import gemm_sampler
from benchfleet.kernels.vector.dtypes import F32
from benchfleet.kernels.vector.target import Target, Unsupported

_SUITES = {"bandwidth": bandwidth, "unary": maps, "quantize": maps, "tensor": tensor}


@contextmanager
def prepared(case: Case, placement: Placement) -> Iterator[Workload]:
    """Prepare and check a case. The threads that drive a device may use any placement CPU."""
    allow_cpus(placement.cpus)
    with ExitStack() as stack:
        if case.op == "torch" or case.settings.backend == TRITON:
            _require("torch")
            from benchfleet.kernels.gpu.native.card import skipping_without_memory

            stack.enter_context(skipping_without_memory())
        if case.op == "batched":
            workload = _shared_product(case, placement, stack)
        else:
            workload = Workload(_on_one_device(case))
        yield replace(workload, least_calls=batch_size(workload.sample))


def _on_one_device(case: Case) -> Sampler:
    if case.op == "torch":
        from benchfleet.kernels.gpu.native import card, products

        return products.by_library(card.open_card(case.settings.device), case)
    backend = open_backend(case.settings.device, case.settings.backend)
    if case.op in ("rmsnorm", "attention"):
        from benchfleet.kernels.gpu.native import layers

        return layers.prepare(case, backend)
    if case.suite in _SUITES:
        sample: Sampler = _SUITES[case.suite].prepare(case, backend)
        return sample
    return backend.product(case)


def _shared_product(case: Case, placement: Placement, stack: ExitStack) -> Workload:
    names, cpus = case.settings.device.split("+"), placement.cpus
    gpus = {name: open_backend(name, case.settings.backend) for name in names if name != CPU}
    # A thread that drives a GPU is always busy, so it gets a core, if that leaves the CPU most.
    spare = len(gpus) if CPU in names and len(cpus) > 2 * len(gpus) else 0
    computing, driving = (cpus[:-spare], cpus[-spare:]) if spare else (cpus, cpus)
    members: dict[str, split.Member] = {}
    if CPU in names:
        whole, beside_gpus = (
            stack.enter_context(closing(Team(replace(placement, cpus=team))))
            for team in (cpus, computing)
        )
        operands, layout = Operands.of(case, whole), Layout.best(Target.of_process(), F32)
        members[CPU] = lambda part: gemm_sampler(
            layout, part, whole if len(part.a) == len(operands.a) else beside_gpus
        )
    else:
        operands = Operands.of(case)
    members |= {name: gpu.product_with_transfers for name, gpu in gpus.items()}
    stack.enter_context(next(iter(gpus.values())).page_locked(operands.a, operands.b, operands.c))
    pool = ThreadPoolExecutor(len(names), initializer=partial(allow_cpus, driving))
    return split.prepare(operands, members, stack.enter_context(pool))


@cache
def open_backend(member: str, backend: str | None = None) -> Backend:
    if backend == TRITON:
        _require("triton")
        # Triton reads it as the kernels are defined. The user's value must not reach a GPU.
        os.environ["TRITON_INTERPRET"] = str(int(member == SOFTWARE))
        from benchfleet.kernels.gpu.native.backend import Native

        return Native.on(member)
    cards = list_cards()
    adapter, handle = cards[adapter_index(member, [adapter for adapter, _ in cards])]
    if handle is None:
        raise Unsupported(
            f"{adapter.name} has no Vulkan driver, which wgpu needs: install "
            "the vendor's, and the Vulkan loader (libvulkan1 on Debian)"
        )
    return WebGpu(Device(adapter, handle))


def _require(package: str) -> None:
    if find_spec(package) is None:
        raise Unsupported(f"{package} is not installed: benchfleet's extra `cuda` has it")
