"""Copying within a device, to it, and from it."""

import numpy as np

from benchfleet.kernels.bandwidth.cases import array_bytes
from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu import maps
from benchfleet.kernels.gpu.device import Device, in_batches
from benchfleet.kernels.harness import Sampler, WrongResult, wall_clock

_ONE = 0x3F800000  # Counting up from these bits gives normal floats, no two alike.


def prepare(case: Case, device: Device) -> Sampler:
    buffer = device.allocate(size := array_bytes(case))  # First, so that too much is refused.
    sent = np.arange(_ONE, _ONE + size // 4, dtype=np.uint32)
    received = np.zeros_like(sent)
    if case.op == "copy":
        sample = maps.apply(device, "copy", "f32", sent, received)
    else:
        download = device.reader(buffer, received)

        def upload() -> None:
            device.write(buffer, sent)
            device.run()

        upload()
        download()
        sample = in_batches(wall_clock(upload if case.op == "upload" else download))
    if not np.array_equal(sent, received):
        raise WrongResult(f"word {(sent != received).argmax()} did not arrive")
    return sample
