"""A worker process, as its parent sees it."""

import json
import math
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchfleet.agent.measure import watchdog
from benchfleet.agent.measure.kept_process import KeptProcess, read_by
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import storable
from benchfleet.agent.workers import start

_LEAVING_SECONDS = 2


class Refused(Exception):
    """A worker failed a request, crashed or timed out."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Worker(KeptProcess):
    repeats_turns = False  # Its target does, as long as each is asked for in the same words.

    def __init__(
        self,
        python: str,
        program: Sequence[str],
        environment: Mapping[str, str],
        cpus: Sequence[int],
        folder: Path | None = None,
        tracer: Sequence[str] = (),
    ) -> None:
        """Start a worker. `program` is a module of agent/workers, then its arguments."""
        (kind, *arguments), self.is_traced = program, bool(tracer)
        command = [*tracer, python, start.__file__, kind, ",".join(map(str, cpus)), *arguments]
        try:
            super().__init__(command, environment, folder)
        except OSError as error:
            raise Refused(Status.FAILED, f"cannot start a worker: {error.strerror}") from None
        self.deadline = math.inf  # On the monotonic clock. No request waits past it.

    def family(self) -> list[psutil.Process]:
        return super().family()[self.is_traced :]

    def leave_tracer(self) -> None:
        """Let a profiler attach. A program that asks for the CPU's features after that dies."""
        if self.is_traced:
            tracer, worker, *_ = super().family()
            tracer.send_signal(signal.SIGUSR1)
            statuses = list(Path(f"/proc/{worker.pid}/task").glob("*/status"))
            deadline = time.monotonic() + _LEAVING_SECONDS
            while time.monotonic() < deadline and any(map(_is_traced, statuses)):
                time.sleep(0.001)

    def ask(self, do: str, timeout: float, **arguments: object) -> dict[str, Any]:
        """Send a request and return its reply. A crash or a timeout closes the worker."""
        timeout = min(timeout, max(0, self.deadline - time.monotonic()))
        with watchdog.step(timeout):
            with suppress(BrokenPipeError):
                self.requests.write(json.dumps({"do": do, **arguments}).encode() + b"\n")
            return checked(json.loads(self._read_line(timeout)))

    def _read_line(self, timeout: float) -> bytes:
        line, deadline = b"", time.monotonic() + timeout
        while not line.endswith(b"\n"):
            if (chunk := read_by(deadline, self.replies)) is None:
                self.close()
                raise Refused(Status.TIMEOUT, f"no answer in {timeout:.0f} s")
            if not chunk:
                raise Refused(Status.FAILED, f"the worker {self.how_it_ended()}")
            line += chunk
        return line


def checked(reply: dict[str, Any]) -> dict[str, Any]:
    if reply["status"] != Status.OK:
        raise Refused(Status(reply["status"]), storable(reply["reason"]))
    return reply


def _is_traced(status: Path) -> bool:
    with suppress(OSError):
        return b"TracerPid:\t0\n" not in status.read_bytes()
    return False
