"""A worker process, as its parent sees it."""

import json
import os
import selectors
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.node import NodeSettings

_SCRIPT = Path(__file__).with_name("worker.py")
_LOG_BYTES = 4096
# All else is withheld: secrets, and Ray's own settings such as OMP_NUM_THREADS.
_INHERITED = ("PATH", "LANG", "LC_", "TMPDIR", "LD_LIBRARY_PATH", "QEMU_CPU", "OPENBLAS_")


class Refused(Exception):
    """A request did not succeed."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Worker:
    def __init__(
        self,
        node: NodeSettings,
        variables: Mapping[str, str] | None = None,
        cpus: Sequence[int] = (),
    ) -> None:
        inherited = {name: it for name, it in os.environ.items() if name.startswith(_INHERITED)}
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the worker)
        self._process = subprocess.Popen(
            [node.python, "-P", str(_SCRIPT), node.source],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            env={**inherited, "HOME": node.home, **(variables or {})},
            bufsize=0,
            start_new_session=True,
        )
        if sys.platform == "linux":  # It inherited the one CPU to which Ray is kept.
            os.sched_setaffinity(self._process.pid, cpus or node.cpus)
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self.pid = self._process.pid
        self.cpu_seconds = 0.0
        self.log = ""

    def ask(self, do: str, timeout: float, **arguments: object) -> dict[str, Any]:
        """The reply. After a crash or a timeout the worker is closed."""
        with suppress(BrokenPipeError):
            self._requests.write(json.dumps({"do": do, **arguments}).encode() + b"\n")
        reply: dict[str, Any] = json.loads(self._read_line(timeout))
        if reply["status"] != Status.OK:
            raise Refused(Status(reply["status"]), reply["reason"])
        return reply

    def _read_line(self, timeout: float) -> bytes:
        line, deadline = b"", time.monotonic() + timeout
        with selectors.DefaultSelector() as selector:
            selector.register(self._replies, selectors.EVENT_READ)
            while not line.endswith(b"\n"):
                if not selector.select(deadline - time.monotonic()):
                    self.close()
                    raise Refused(Status.TIMEOUT, f"no answer in {timeout:.0f} s")
                if not (piece := self._replies.read(1 << 16)):
                    raise Refused(Status.FAILED, self._how_it_died())
                line += piece
        return line

    def _how_it_died(self) -> str:
        self.close()
        code = self._process.returncode
        cause = f"exited with status {code}" if code >= 0 else f"died: {signal.strsignal(-code)}"
        return ": ".join([f"the worker {cause}", *self.log.strip().splitlines()[-1:]])

    def close(self) -> None:
        """End the worker and whatever it started, and keep the end of its output."""
        if self._output.closed:
            return
        with suppress(psutil.Error):
            self.cpu_seconds = sum(psutil.Process(self._process.pid).cpu_times()[:2])
        with suppress(ProcessLookupError, PermissionError):  # The latter is macOS, for a zombie.
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _LOG_BYTES))
        self.log = self._output.read().decode(errors="replace").replace("\0", "")
        for stream in (self._requests, self._replies, self._output):
            stream.close()
