"""Finds the GPUs that this process has used, and waits for the work that is queued on them.

A call to a GPU returns before its work is done. Asking NVIDIA's driver covers every library that
uses CUDA's runtime, such as PyTorch, CuPy, Numba and Triton. Nothing here starts a device.
"""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .channel import Refusal


class Gpus:
    def __init__(self) -> None:
        self._waits = {**_cuda_cards(), **_pytorch_cards()}
        self.names = sorted(self._waits)

    def wait(self) -> None:
        for wait in self._waits.values():
            wait()


def _has_loaded(library: str) -> bool:
    if sys.platform != "linux":
        return False
    try:
        ctypes.CDLL(library, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _cuda_cards() -> dict[str, Callable[[], None]]:
    """Return a way to wait for each card whose primary context is active, by the card's UUID."""
    if not _has_loaded("libcuda.so.1"):
        return {}
    import uuid
    from ctypes import CDLL, byref, c_int, c_void_p, create_string_buffer

    driver, count = CDLL("libcuda.so.1"), c_int()
    driver.cuDeviceGetCount(byref(count))  # It leaves 0 if nobody has initialised the driver.

    def wait(context: c_void_p) -> None:
        driver.cuCtxPushCurrent_v2(context)
        error = driver.cuCtxSynchronize()
        driver.cuCtxPopCurrent_v2(byref(c_void_p()))
        if error:
            raise Refusal(f"its work on the GPU failed, with CUDA error {error}")

    cards: dict[str, Callable[[], None]] = {}
    for number in range(count.value):
        device, flags, active, context = c_int(), c_int(), c_int(), c_void_p()
        driver.cuDeviceGet(byref(device), number)
        driver.cuDevicePrimaryCtxGetState(device, byref(flags), byref(active))
        if active.value:
            driver.cuDevicePrimaryCtxRetain(byref(context), device)
            driver.cuDeviceGetUuid(name := create_string_buffer(16), device)
            cards[f"GPU-{uuid.UUID(bytes=name.raw)}"] = partial(wait, context)
    return cards


def _pytorch_cards() -> dict[str, Callable[[], None]]:
    """Return the same for AMD's and Apple's GPUs, on which PyTorch holds memory."""
    torch: Any = sys.modules.get("torch")
    if getattr(getattr(torch, "version", None), "hip", None) and torch.cuda.is_initialized():
        used = filter(torch.cuda.memory_reserved, range(torch.cuda.device_count()))
        return {f"ROCm card {number}": partial(torch.cuda.synchronize, number) for number in used}
    has_mps = hasattr(torch, "mps") and torch.backends.mps.is_available()
    in_use = has_mps and torch.mps.driver_allocated_memory()
    return {"Apple's GPU": torch.mps.synchronize} if in_use else {}
