"""Times a launch by its device's timestamps, or by the host's clock where those are not sound."""

import numpy as np
import wgpu

from benchfleet.kernels.gpu.webgpu.device import STORAGE, Device, Launch
from benchfleet.kernels.harness import Sampler

_SUBMITTING_SECONDS = 0.005  # The most that the host is taken to add to a batch.


def sampler(device: Device, launch: Launch) -> Sampler:
    device.run(device.encode(launch))  # A driver may compile at the first use.
    if device.has_timestamps:
        return _by_timestamps(device, launch)
    return lambda count: device.run(device.encode(launch, count))


def _by_timestamps(device: Device, launch: Launch) -> Sampler:
    queries = device.handle.create_query_set(type="timestamp", count=2)
    ends = {"beginning_of_pass_write_index": 0, "end_of_pass_write_index": 1}
    nanoseconds = np.zeros(2, np.int64)
    resolved = device.allocate(nanoseconds.nbytes, STORAGE | wgpu.BufferUsage.QUERY_RESOLVE)
    fetch = device.reader(resolved, nanoseconds)

    def sample(count: int) -> float:
        on_host = device.run(device.encode(launch, count, {"query_set": queries, **ends}))
        encoder = device.handle.create_command_encoder()
        encoder.resolve_query_set(queries, 0, 2, resolved, 0)
        device.handle.queue.submit([encoder.finish()])
        fetch()
        return believable(float(nanoseconds[1] - nanoseconds[0]) * 1e-9, on_host)

    return sample


def believable(on_device: float, on_host: float) -> float:
    """Return the device's seconds; or the host's, if they show that a driver's clock is wrong."""
    return (
        on_device if max(0, on_host / 2 - _SUBMITTING_SECONDS) < on_device <= on_host else on_host
    )
