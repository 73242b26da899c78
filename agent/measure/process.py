"""A worker process, as its parent sees it."""

import json
import math
import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchfleet.agent.measure import watchdog
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import storable
from benchfleet.agent.workers import keeper, start


class Refused(Exception):
    """A worker failed a request, crashed or timed out."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Worker:
    def __init__(
        self,
        python: str,
        program: Sequence[str],
        environment: Mapping[str, str],
        cpus: Sequence[int],
        folder: Path | None = None,
    ) -> None:
        """Start a worker. `program` is a module of agent/workers, then its arguments."""
        read_end, self._lifeline = os.pipe()
        kind, *arguments = program
        command = [python, start.__file__, kind, ",".join(map(str, cpus)), *arguments]
        try:
            self._keeper = subprocess.Popen(
                [sys.executable, "-IS", keeper.__file__, str(read_end), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                cwd=folder,
                bufsize=0,
                pass_fds=[read_end],
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._lifeline)
            raise Refused(Status.FAILED, f"cannot start a worker: {error.strerror}") from None
        finally:
            os.close(read_end)
        assert self._keeper.stdin and self._keeper.stdout
        self._requests, self._replies = self._keeper.stdin, self._keeper.stdout
        self.closed = False
        self.deadline = math.inf  # On the monotonic clock. No request waits past it.
        self.log = ""  # The end of its output, once it is closed.

    def family(self) -> list[psutil.Process]:
        """Return the worker's process, and then all that it has started."""
        return psutil.Process(self._keeper.pid).children(recursive=True)

    def ask(self, do: str, timeout: float, **arguments: object) -> dict[str, Any]:
        """Send a request and return its reply. A crash or a timeout closes the worker."""
        timeout = min(timeout, max(0, self.deadline - time.monotonic()))
        with watchdog.step(timeout):
            with suppress(BrokenPipeError):
                self._requests.write(json.dumps({"do": do, **arguments}).encode() + b"\n")
            reply: dict[str, Any] = json.loads(self._read_line(timeout))
        if reply["status"] != Status.OK:
            raise Refused(Status(reply["status"]), storable(reply["reason"]))
        return reply

    def _read_line(self, timeout: float) -> bytes:
        line, deadline = b"", time.monotonic() + timeout
        with selectors.DefaultSelector() as selector:
            selector.register(self._replies, selectors.EVENT_READ)
            while not line.endswith(b"\n"):
                if not selector.select(deadline - time.monotonic()):
                    self.close()
                    raise Refused(Status.TIMEOUT, f"no answer in {timeout:.0f} s")
                if not (chunk := self._replies.read(1 << 16)):
                    raise Refused(Status.FAILED, self._exit_reason())
                line += chunk
        return line

    def _exit_reason(self) -> str:
        with suppress(psutil.Error):  # Python closes its files just before it exits.
            deadline = time.monotonic() + 2
            while time.monotonic() < deadline and any(
                worker.status() != psutil.STATUS_ZOMBIE for worker in self.family()[:1]
            ):
                time.sleep(0.005)
        self.close()
        code = self._keeper.returncode
        cause = f"exited with status {code}"
        if code - keeper.SIGNALLED in signal.valid_signals():
            cause = f"died: {signal.strsignal(code - keeper.SIGNALLED)}"
        return ": ".join([f"the worker {cause}", *self.log.strip().splitlines()[-1:]])

    def close(self) -> None:
        """End the worker and whatever it started."""
        if self.closed:
            return
        self.closed = True
        os.close(self._lifeline)
        try:
            output = self._keeper.communicate(timeout=10)[1]
        except subprocess.TimeoutExpired as error:  # The keeper is stuck.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._keeper.pid, signal.SIGKILL)
            self._keeper.wait()
            output = error.stderr or b""
        self.log = output.decode(errors="replace").replace("\0", "")
