"""Lists this machine's GPUs: those that wgpu sees, and those that only the vendor's driver does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pynvml

from benchfleet.kernels.gpu.names import DISCRETE, SOFTWARE, Adapter
from benchfleet.kernels.gpu.webgpu.adapters import list_adapters

Card = tuple[Adapter, Any]  # With wgpu's handle for it, or None.

_AMD = "1002:"  # How the PCI ids of its cards begin.


@cache
def list_cards() -> list[Card]:
    portable = [(with_amd_memory(adapter), handle) for adapter, handle in list_adapters()]
    # ROCm's names for cards differ from Vulkan's, so a card that both see could be listed twice.
    has_amd = any(adapter.model.startswith(_AMD) for adapter, _ in portable)
    return merge(portable, [*nvidia_cards(), *(() if has_amd else _rocm_cards())])


def merge(portable: Sequence[Card], native: Sequence[Adapter]) -> list[Card]:
    """Return each card once. wgpu's keep their order, so `gpu2` is the same with any back end."""
    cards = list(portable)
    for listed in native:
        alike = (i for i, (card, _) in enumerate(portable) if card.model == listed.model)
        if (index := next((i for i in alike if not cards[i][0].uuid), None)) is None:
            cards.append((listed, None))
        else:
            card, handle = cards[index]
            cards[index] = replace(card, memory_bytes=listed.memory_bytes, uuid=listed.uuid), handle
    return sorted(cards, key=lambda card: card[0].kind == SOFTWARE)


def nvidia_cards() -> list[Adapter]:
    try:
        pynvml.nvmlInit()
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return []
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    return list(map(_describe, handles))


def _describe(handle: Any) -> Adapter:
    device, vendor = divmod(pynvml.nvmlDeviceGetPciInfo(handle).pciDeviceId, 1 << 16)
    memory = None
    with suppress(pynvml.NVMLError):  # A chip that shares the host's memory does not say.
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
    name, uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
    driver = f"NVIDIA {pynvml.nvmlSystemGetDriverVersion()}"
    return Adapter(name, DISCRETE, "CUDA", driver, f"{vendor:04x}:{device:04x}", {}, memory, uuid)


def with_amd_memory(adapter: Adapter, cards: Path = Path("/sys/class/drm")) -> Adapter:
    for size in cards.glob("card*/device/mem_info_vram_total"):
        ids = (int(size.with_name(name).read_text(), 16) for name in ("vendor", "device"))
        if adapter.model == "{:04x}:{:04x}".format(*ids):
            return replace(adapter, memory_bytes=int(size.read_text()))
    return adapter


def _rocm_cards() -> list[Adapter]:
    """Return AMD's compute cards, which have no Vulkan driver, if PyTorch is built for them."""
    if not any("rocm" in torch.version for torch in metadata.distributions(name="torch")):
        return []
    import torch

    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    driver = f"ROCm {torch.version.hip}"
    return [
        Adapter(card.name, DISCRETE, "ROCm", driver, card.gcnArchName, {}, card.total_memory)
        for card in cards
    ]
