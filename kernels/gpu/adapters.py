"""Finds this machine's adapters."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

from benchfleet.kernels.gpu.names import SOFTWARE, Adapter

LIMITS = (
    "max-buffer-size",
    "max-storage-buffer-binding-size",
    "max-compute-invocations-per-workgroup",
    "max-compute-workgroups-per-dimension",
    "max-compute-workgroup-storage-size",
)
_KINDS = {"DiscreteGPU": "discrete", "IntegratedGPU": "integrated", "CPU": SOFTWARE}


@cache
def found() -> list[tuple[Adapter, Any]]:
    """Each with wgpu's own object for it."""
    set_instance_extras(backends=["Vulkan", "Metal"])  # OpenGL would look for a display.
    return each_once(wgpu.gpu.enumerate_adapters_sync())


def each_once(handles: Sequence[Any]) -> list[tuple[Adapter, Any]]:
    """Discrete ones first. One card is listed by each of its drivers; two alike, twice by each."""
    pairs = sorted(
        ((_describe(it), it) for it in handles),
        key=lambda pair: (pair[0].kind, pair[0].model, pair[0].backend, pair[0].driver),
    )
    chosen = {it.model: (it.backend, it.driver) for it, _ in reversed(pairs)}
    return [(it, handle) for it, handle in pairs if chosen[it.model] == (it.backend, it.driver)]


def _describe(handle: Any) -> Adapter:
    info = handle.info
    kind = _KINDS.get(info["adapter_type"], "integrated")  # A virtual GPU, for one.
    model = f"{info['vendor_id']:04x}:{info['device_id']:04x}"
    driver = " ".join(filter(None, (info["vendor"], info["description"])))
    limits = {name: handle.limits[name] for name in LIMITS}
    return Adapter(info["device"], kind, info["backend_type"], driver, model, limits)
