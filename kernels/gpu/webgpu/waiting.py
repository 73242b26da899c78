"""Waits for a device's queue by spinning, through wgpu's C interface.

wgpu's own wait sleeps 1 ms at a time on Metal, and wgpu-py makes it in another thread. Either
would add to a time that is taken on the host's clock.
"""

from typing import Any

from wgpu.backends.wgpu_native import ffi, lib


class QueueWaiter:
    def __init__(self, device: Any, *, spin: bool) -> None:
        self._device, self._block = device, not spin
        self._statuses: list[int] = []
        self._callback = ffi.callback(  # It must live as long as the request that points to it.
            "WGPUQueueWorkDoneCallback", lambda status, *_: self._statuses.append(status)
        )
        fields = {"mode": lib.WGPUCallbackMode_AllowProcessEvents, "callback": self._callback}
        self._request = ffi.new("WGPUQueueWorkDoneCallbackInfo *", fields)

    def wait(self) -> None:
        """Return when all that was submitted is done."""
        lib.wgpuQueueOnSubmittedWorkDone(self._device.queue._internal, self._request[0])
        # The poll's own result says that the queue is empty even while work runs, in version 29.
        while not self._statuses:
            lib.wgpuDevicePoll(self._device._internal, self._block, ffi.NULL)
        if (status := self._statuses.pop()) != lib.WGPUQueueWorkDoneStatus_Success:
            raise RuntimeError(f"the work on the GPU failed, with WebGPU status {status}")
