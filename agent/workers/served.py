"""The worker that talks to a program which runs its benchmarks on request.

agent/suites/served_program.py describes the conversation.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress

from .channel import Channel, Message
from .commands import Commands, pin
from .keeper import adopt_orphans, end_children
from .sharing import SharingWatch

_FOLDER = "BENCHFLEET_SERVE"  # This variable tells the program where the two pipes are.
_TAIL_BYTES = 300  # Of what a program printed, which may say why it ended.


class Served(Commands):
    """Between requests the program is stopped, so its threads take nothing from the other side."""

    def start(self, command: list[str], cpus: list[int], padding: int, *, in_go: bool) -> Message:
        """Start a program, and return its first event. `padding` is as for `run`."""
        pin(cpus)
        _set_preemption(allowed=len(cpus) > 1)
        self._in_go, self._printed = in_go, tempfile.TemporaryFile()  # noqa: SIM115
        # Named pipes also reach a program that runs itself again, as a TestMain may.
        with tempfile.TemporaryDirectory() as folder:
            self._requests, self._events = (
                _named_pipe(f"{folder}/{name}") for name in ("requests", "events")
            )
            variables = {**os.environ, _FOLDER: folder, "BENCHFLEET_PADDING": "x" * padding}
            self._process = subprocess.Popen(command, stdout=self._printed, env=variables)
            start_up = SharingWatch(self._process.pid)
            start_up.count_from(time.monotonic())
            threading.Thread(target=self._report_end, daemon=True).start()
            self._told_bytes = 0
            event = self._receive()
        # A TestMain may set up files for every case. criterion's own start runs gnuplot.
        self._start_may_collide = in_go and start_up.may_collide(self._our_bytes())
        self._watch_anew()
        return self._paused(event)

    def tell(self, line: str, towards: list[str] | None = None) -> Message:
        """Return the event that follows a request. It passes what leads to none of `towards`."""
        self._process.send_signal(signal.SIGCONT)
        while True:
            os.write(self._requests, f"{line}\n".encode())
            event, line = self._receive(), "pass"
            if event["event"] != "at" or towards is None or leads_to(event["name"], towards):
                return self._paused(event)

    def sharing(self) -> Message:
        """Answer for what the program has done since the last such question."""
        our_bytes = self._our_bytes() - self._our_bytes_before
        may_collide = self._start_may_collide or self._watch.may_collide(our_bytes)
        can_share = not may_collide and self._watch.can_share(our_bytes)
        self._watch_anew()
        # Only Linux tells. Elsewhere, every case would seem to collide.
        return {"can_share": can_share, "may_collide": may_collide and sys.platform == "linux"}

    def _watch_anew(self) -> None:
        self._watch = SharingWatch(self._process.pid, moves_between_threads=self._in_go)
        self._our_bytes_before = self._our_bytes()

    def _our_bytes(self) -> int:
        return self._told_bytes + os.fstat(self._printed.fileno()).st_size

    def _report_end(self) -> None:
        ending = {"event": "ended", "name": "", "code": self._process.wait()}
        os.write(self._events, f"\n{json.dumps(ending)}\n".encode())

    def _receive(self) -> Message:
        received = b""
        while not received.endswith(b"\n"):
            received += os.read(self._events, 1 << 16)
        self._told_bytes += len(received)
        return dict(json.loads(received.splitlines()[-1]))  # Any but the end awaits an answer.

    def _paused(self, event: Message) -> Message:
        if event["event"] != "ended":
            self._process.send_signal(signal.SIGSTOP)
            return event
        end_children()
        os.close(self._requests)
        os.close(self._events)
        with self._printed as printed:
            printed.seek(max(0, printed.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return {**event, "printed": printed.read().decode(errors="replace")}


def leads_to(name: str, cases: list[str]) -> bool:
    """Return whether a benchmark is one of some cases, or may have one among its parts."""
    return any(f"{case}/".startswith(f"{name}/") for case in cases)


def _set_preemption(*, allowed: bool) -> None:
    """Say whether a thread that wakes, here or in a child, may take the CPU from a running one.

    Go's monitor thread wakes every 20 µs after a pause. On one CPU, that slows a run by a quarter.
    """
    if sys.platform == "linux":
        with suppress(PermissionError):  # A process under SCHED_IDLE may not leave it.
            os.sched_setscheduler(
                0, os.SCHED_OTHER if allowed else os.SCHED_BATCH, os.sched_param(0)
            )


def _named_pipe(path: str) -> int:
    os.mkfifo(path)
    return os.open(path, os.O_RDWR)  # Opened both ways, it waits for nobody.


def main(channel: Channel) -> None:
    adopt_orphans()
    channel.serve(Served())
