"""The worker: times cases, and speaks JSON lines on its standard input and output.

    python -P worker.py SOURCE

SOURCE is the folder that holds kernels/. The worker imports only that and the standard library,
so it can run in another interpreter or on another revision. docs/architecture.md has the messages.
"""

import ctypes
import json
import math
import os
import platform
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import import_module, metadata
from types import ModuleType
from typing import IO, Any

Message = dict[str, Any]

_AT_HWCAP, _AT_HWCAP2 = 16, 26
_LIBRARIES = ("numpy", "numba", "llvmlite", "onnxruntime", "torch")


class Session:
    """One case is prepared at a time."""

    def __init__(self) -> None:
        self._suite = import_module("benchfleet.kernels.entry")
        self._resources = ExitStack()
        self._sample: Callable[[int], float] | None = None
        self._repeats = 0

    def probe(self) -> Message:
        versions = {"python": platform.python_version()}
        for library in _LIBRARIES:
            with suppress(metadata.PackageNotFoundError):
                versions[library] = metadata.version(library)
        versions["kernels"] = import_module("benchfleet.kernels.fingerprint").fingerprint()
        hwcaps = [0, 0]
        if sys.platform == "linux":
            read = ctypes.CDLL(None).getauxval
            read.restype = ctypes.c_ulong
            hwcaps = [read(_AT_HWCAP), read(_AT_HWCAP2)]
        return {"machine": platform.machine(), "hwcaps": hwcaps, "versions": versions}

    def list(self) -> Message:
        return {"cases": self._suite.names()}

    def release(self) -> Message:
        self._sample, self._repeats = None, 0
        self._resources.close()
        return {}

    def prepare(self, case: str, placement: Message) -> Message:
        self.release()
        self._sample = self._resources.enter_context(self._suite.prepared(case, placement)).sample
        return {}

    def sample(self, count: int, seconds: float, budget: float) -> Message:
        """Up to `count` samples of about `seconds` each; fewer once `budget` is spent."""
        if self._sample is None:
            raise RuntimeError("no case is prepared")
        times = [] if self._repeats else self._calibrate(self._sample, seconds, budget)
        while len(times) < count and sum(times) < budget:
            times.append(self._sample(self._repeats))
        return {"samples": [time / self._repeats for time in times]}

    def _calibrate(self, sample: Callable[[int], float], seconds: float, budget: float) -> Any:
        """Find the repeat count, which warms up too. A very long call counts as a sample."""
        self._repeats = 1
        while (took := sample(self._repeats)) < seconds * 0.8:
            self._repeats = math.ceil(self._repeats * seconds / max(took, seconds / 100))
            if self._repeats > 1 << 50:
                raise RuntimeError("the time does not grow with the repeat count")
        return [took] if took > budget else []


def _listen(requests: IO[str], inbox: "queue.SimpleQueue[str]") -> None:
    """When the parent goes, so does this process and all that it started, even in mid-kernel."""
    for line in requests:
        inbox.put(line)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _answer(session: Session, request: Message) -> Message:
    try:
        return {"status": "ok", **getattr(session, request.pop("do"))(**request)}
    except Exception as error:
        if hasattr(error, "status"):
            return {"status": error.status, "reason": str(error)}
        traceback.print_exc()
        return {"status": "failed", "reason": f"{type(error).__name__}: {error}"}


def main() -> None:
    # The protocol moves to descriptors of its own, out of reach of whatever a case prints or reads.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    for name, path in (("benchfleet", []), ("benchfleet.kernels", [f"{sys.argv[1]}/kernels"])):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = path
    session = Session()
    while True:
        print(json.dumps(_answer(session, json.loads(inbox.get()))), file=replies)


if __name__ == "__main__":
    main()
