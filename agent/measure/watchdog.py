"""Frees a node whose task is stuck.

A task writes down by when its present step must end. The launcher, which owns Ray's daemons, or
else the command of a run with no fleet, kills a task that is past that time or that a signal has
stopped. Killing it frees the host lock, and the coordinator runs the lost round again.
"""

import math
import os
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

FOLDER_VARIABLE = "BENCHFLEET_DEADLINES"
GRACE = 30  # Seconds past its limit. Closing a hung worker takes up to ten.
OWN_STEP = 300  # Seconds for a task's own work between two requests, such as unpacking sources.

_TIME = struct.Struct("d")  # On the monotonic clock, which all processes of a host share.
_descriptor: int | None = None  # Of this process's file, while it runs a task.
_deadlines: dict[int, float] = {}  # By thread. The task is stuck once it is past them all.
_lock = threading.Lock()


@contextmanager
def watched_task() -> Iterator[None]:
    global _descriptor
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        yield
        return
    Path(folder).mkdir(exist_ok=True)  # A cleaner of /tmp may have removed it, as it was empty.
    with (path := Path(folder, str(os.getpid()))).open("wb") as file:
        _descriptor = file.fileno()
        try:
            _allow(OWN_STEP)
            yield
        finally:
            _descriptor = None
            _deadlines.clear()
            path.unlink(missing_ok=True)


@contextmanager
def step(seconds: float = math.inf) -> Iterator[None]:
    """Mark a wait that has a limit of its own, or none."""
    _allow(seconds)
    try:
        yield
    finally:
        _allow(OWN_STEP)


def _allow(seconds: float) -> None:
    if _descriptor is not None:
        with _lock, suppress(OSError):  # On a full disk, the coordinator's own limit still holds.
            _deadlines[threading.get_ident()] = time.monotonic() + seconds
            os.pwrite(_descriptor, _TIME.pack(max(_deadlines.values())), 0)


class Watchdog:
    """It touches only the children of one process: Ray's raylet, or a task process's keeper."""

    def __init__(self, folder: Path, grace: float = GRACE) -> None:
        self._folder, self._grace = folder, grace
        self._stopped_since: dict[int, float] = {}

    def look(self, parent: int) -> None:
        now, stopped = time.monotonic(), {}
        with suppress(psutil.Error, FileNotFoundError):
            workers = psutil.Process(parent).children()
            for path in self._folder.glob("[0-9]*"):  # There is no folder until the first task.
                if not psutil.pid_exists(int(path.name)):  # Its id may be used again.
                    path.unlink(missing_ok=True)
            for worker in workers:
                if worker.status() == psutil.STATUS_STOPPED:
                    stopped[worker.pid] = self._stopped_since.get(worker.pid, now)
                if (
                    now
                    > min(stopped.get(worker.pid, now), self._deadline(worker.pid)) + self._grace
                ):
                    worker.kill()
        self._stopped_since = stopped

    def _deadline(self, pid: int) -> float:
        with suppress(OSError, struct.error):
            return float(*_TIME.unpack((self._folder / str(pid)).read_bytes()))
        return math.inf
