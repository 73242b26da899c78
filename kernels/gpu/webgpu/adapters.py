"""Finds the adapters that wgpu can use."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

from benchfleet.kernels.gpu.names import DISCRETE, INTEGRATED, SOFTWARE, Adapter

LIMITS = (
    "max-buffer-size",
    "max-storage-buffer-binding-size",
    "max-compute-invocations-per-workgroup",
    "max-compute-workgroups-per-dimension",
    "max-compute-workgroup-storage-size",
)
_KINDS = {"DiscreteGPU": DISCRETE, "IntegratedGPU": INTEGRATED, "CPU": SOFTWARE}


@cache
def list_adapters() -> list[tuple[Adapter, Any]]:
    """Return this machine's adapters, each with wgpu's handle for it."""
    # OpenGL would look for a display. The flag turns a device's timestamps into nanoseconds.
    set_instance_extras(["Vulkan", "Metal"], ["AutomaticTimestampNormalization"])
    return deduplicate(wgpu.gpu.enumerate_adapters_sync())


def deduplicate(handles: Sequence[Any]) -> list[tuple[Adapter, Any]]:
    """Return each card once, the discrete first, though wgpu lists it for each of its drivers."""
    pairs = sorted(
        ((_describe(handle), handle) for handle in handles),
        key=lambda pair: (pair[0].kind, pair[0].model, pair[0].backend, pair[0].driver),
    )
    # Identical cards share a model, so all the entries of a model's first driver are kept.
    first = {card.model: (card.backend, card.driver) for card, _ in reversed(pairs)}
    return [pair for pair in pairs if first[pair[0].model] == (pair[0].backend, pair[0].driver)]


def _describe(handle: Any) -> Adapter:
    info = handle.info
    kind = _KINDS.get(info["adapter_type"], INTEGRATED)  # Such as a virtual GPU.
    model = f"{info['vendor_id']:04x}:{info['device_id']:04x}"
    driver = " ".join(filter(None, (info["vendor"], info["description"])))
    limits = {name: handle.limits[name] for name in LIMITS}
    return Adapter(info["device"], kind, info["backend_type"], driver, model, limits)
