"""Copying within a device, to it and from it; and the time that a launch takes."""

import numpy as np

from benchfleet.kernels.bandwidth.cases import GPU_MEMORY_COPY, array_bytes
from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu.backend import Backend
from benchfleet.kernels.harness import Sampler, WrongResult

_ONE = 0x3F800000  # Counting up from these bits gives normal floats, no two alike.
_NORMAL_FLOATS = 0x7F800000 - _ONE  # After so many, the count would reach infinity.


def prepare(case: Case, backend: Backend) -> Sampler:
    if case.op == "launch":
        return backend.launch()
    backend.require_buffer(size := array_bytes(case))
    words = np.resize(np.arange(min(size // 4, _NORMAL_FLOATS), dtype=np.int32) + _ONE, size // 4)
    sent, received = words.view(np.float32), np.zeros(words.size, np.float32)
    if case.op == "copy":
        sample = backend.map("copy", sent, received, rotate=case.shape[0] >= GPU_MEMORY_COPY)
    else:
        sample = backend.transfer(sent, received, upload=case.op == "upload")
    if not np.array_equal(sent, received):
        raise WrongResult(f"word {(sent != received).argmax()} did not arrive")
    return sample
