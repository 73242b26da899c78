"""The worker for the built-in suites. Its argument is the folder that holds kernels/."""

from __future__ import annotations

import ctypes
import platform
import sys
from contextlib import suppress
from importlib import import_module, metadata
from types import ModuleType

from . import probes
from .channel import Channel, Message

_AT_HWCAP, _AT_HWCAP2 = 16, 26  # The keys of the CPU's feature bits in Linux's auxiliary vector.
LIBRARIES = ("numpy", "numba", "llvmlite", "onnxruntime", "torch", "triton", "wgpu")


class Kernels:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._suite = channel, import_module("benchfleet.kernels.entry")

    def probe(self) -> Message:
        versions = {"python": platform.python_version()}
        for library in LIBRARIES:
            with suppress(metadata.PackageNotFoundError):
                versions[library] = metadata.version(library)
        versions["kernels"] = import_module("benchfleet.kernels.fingerprint").fingerprint()
        hwcaps = [0, 0]
        if sys.platform == "linux":
            read = ctypes.CDLL(None).getauxval
            read.restype = ctypes.c_ulong
            hwcaps = [read(_AT_HWCAP), read(_AT_HWCAP2)]
        return {"machine": platform.machine(), "hwcaps": hwcaps, "versions": versions}

    def adapters(self) -> Message:
        return {"adapters": self._suite.adapters()}

    def prepare(self, case: str, placement: Message) -> None:
        with self._suite.prepared(case, placement) as workload:

            def sample(loops: int) -> float:
                with probes.current:
                    return float(workload.sample(loops)) if loops else 0

            counters, least = dict(workload.counters), workload.least_calls
            self._channel.time(sample, least_calls=least, counters=counters, note=workload.note)


def main(channel: Channel, source: str) -> None:
    for name, path in (("benchfleet", []), ("benchfleet.kernels", [f"{source}/kernels"])):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = path
    channel.serve(Kernels(channel))
