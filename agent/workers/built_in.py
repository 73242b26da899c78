"""The worker for the built-in suites. Its argument is the folder that holds kernels/."""

from __future__ import annotations

import base64
import ctypes
import os
import platform
import site
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType

from . import clock, probes
from .channel import Channel, Message

_AT_HWCAP, _AT_HWCAP2 = 16, 26  # The keys of the CPU's feature bits in Linux's auxiliary vector.
FOR_A_TARGET = "BENCHFLEET_FOR_A_TARGET"  # If set, the kernels run on one. See boards/kernels.py.
LIBRARIES = ("numpy", "numba", "llvmlite", "onnxruntime", "torch", "triton", "wgpu")


class Kernels:
    def __init__(self, channel: Channel, kernels: Path) -> None:
        self._kernels = kernels
        self._channel, self._suite = channel, import_module("benchfleet.kernels.entry")

    def probe(self) -> Message:
        # First, so that a file which changes meanwhile counts as changed.
        files = {str(path): state_of(path) for path in _sources_of_facts(self._kernels)}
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
        facts = {"machine": platform.machine(), "hwcaps": hwcaps, "versions": versions}
        return {**facts, "executable": sys.executable, "files": files}

    def adapters(self) -> Message:
        return {"adapters": self._suite.adapters()}

    def prepare(self, case: str, placement: Message) -> None:
        there = [(self._start_there, self._talk_there)] if FOR_A_TARGET in os.environ else []
        with self._suite.prepared(case, placement, *there) as workload:

            def sample(loops: int) -> float:
                with probes.current:
                    return float(workload.sample(loops)) if loops else 0

            counters, least = dict(workload.counters), workload.least_calls
            self._channel.time(sample, least_calls=least, counters=counters, note=workload.note)

    def test_part(self, test: str, with_clock: bool = False, **arguments: object) -> Message:
        """Call a function of kernels/parts, such as `cores.speed`."""
        module, function = test.split(".")
        arguments.update({"hertz": clock.hertz} if with_clock else {})
        found = getattr(import_module(f"benchfleet.kernels.parts.{module}"), function)(**arguments)
        return {"found": found}

    def _start_there(self, files: Sequence[Path]) -> None:
        self._channel.ask_parent(for_the_target={"files": list(map(str, files))})

    def _talk_there(self, request: bytes) -> bytes:
        asked = {"content": base64.b64encode(request).decode()}
        return base64.b64decode(self._channel.ask_parent(for_the_target=asked)["content"])


def state_of(path: str | Path) -> list[int]:
    """Return numbers that change with a file's content, or with the names in a folder."""
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return []


def _sources_of_facts(kernels: Path) -> Iterator[Path]:
    """Yield each file or folder whose change could change the answer to `probe`."""
    yield from (Path(sys.executable), Path(__file__), Path(site.getusersitepackages()), kernels)
    yield from (path for path in kernels.rglob("*") if "__pycache__" not in path.parts[-2:])
    yield Path(sys.prefix, "pyvenv.cfg")
    for folder in map(Path, sys.path):
        yield folder
        yield from folder.glob("*.pth")
        for record in folder.glob("*-info"):
            if record.name.lower().startswith(LIBRARIES):
                yield from (record, record / "METADATA", record / "PKG-INFO")


def main(channel: Channel, source: str) -> None:
    for name, path in (("benchfleet", []), ("benchfleet.kernels", [f"{source}/kernels"])):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = path
    channel.serve(Kernels(channel, Path(source, "kernels")))
