"""PyTorch's f32 product on the same GPU, through CUDA or MPS."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from benchfleet.kernels.gpu import adapters, names
from benchfleet.kernels.gpu.device import in_batches
from benchfleet.kernels.harness import Sampler
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.vector.target import Unsupported


def device_of(member: str) -> Any:
    """Return PyTorch's device for one of ours. Identical cards can only be matched in order."""
    if find_spec("torch") is None:
        raise Unsupported("torch is not installed")
    import torch

    known = [adapter for adapter, _ in adapters.list_adapters()]
    ours = known[index := names.adapter_index(member, known)]
    if ours.backend == "Metal" and torch.backends.mps.is_available():
        return torch.device("mps")
    cards = range(torch.cuda.device_count())
    alike = [card for card in cards if torch.cuda.get_device_name(card) == ours.name]
    if (place := known[:index].count(ours)) >= len(alike):
        raise Unsupported(f"this PyTorch has neither CUDA nor MPS for {ours.name}")
    torch.cuda.set_device(alike[place])
    return torch.device("cuda", alike[place])


def sampler(device: Any, call: Callable[[], object]) -> Sampler:
    import torch

    wait = getattr(torch, device.type).synchronize

    def sample(count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return time.perf_counter() - start

    return in_batches(sample)


def product(device: Any, operands: Operands) -> Sampler:
    import torch

    torch.set_float32_matmul_precision("highest")  # No TF32.
    a, b, c = (torch.from_numpy(host).to(device) for host in (operands.a, operands.b, operands.c))
    operands.c[:] = torch.mm(a, b, out=c).cpu().numpy()
    return sampler(device, lambda: torch.mm(a, b, out=c))
