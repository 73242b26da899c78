"""The parent of each worker. It keeps the end of the output, and lets no process outlive it."""

from __future__ import annotations

import ctypes
import os
import select
import signal
import sys
from contextlib import suppress
from typing import NoReturn

SIGNALLED = 128  # Added to a signal's number in the keeper's exit status, as a shell does.

_KEPT_BYTES = 4096
_SET_CHILD_SUBREAPER = 36


def fork_worker(lifeline: int) -> int:
    """Returns only in the worker, with the descriptor for its replies."""
    adopt_orphans()
    output, its_end = os.pipe()
    if worker := os.fork():
        for descriptor in (0, 1, its_end):
            os.close(descriptor)
        with suppress(OSError):  # Both do it, since either may run first.
            os.setpgid(worker, worker)
        _keep(worker, lifeline, output)
    os.setpgid(0, 0)
    replies = os.dup(1)
    os.dup2(its_end, 1)
    os.dup2(its_end, 2)
    for descriptor in (lifeline, output, its_end):
        os.close(descriptor)
    return replies


def adopt_orphans() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_children() -> None:
    """Even those that left the process group. Only Linux lists them."""
    while left := children():
        for child in left:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def children() -> list[int]:
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as file:  # noqa: PTH123
        return [int(child) for child in file.read().split()]
    return []


def _keep(worker: int, lifeline: int, output: int) -> NoReturn:
    tail, watched = b"", [lifeline, output]
    while lifeline not in select.select(watched, [], [])[0]:
        piece = os.read(output, 1 << 16)
        tail = (tail + piece)[-_KEPT_BYTES:]
        watched = watched if piece else [lifeline]
    with suppress(ProcessLookupError, PermissionError):  # The latter is macOS, for a zombie.
        os.killpg(worker, signal.SIGKILL)
    with suppress(ProcessLookupError):
        os.kill(worker, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    end_children()
    if select.select([output], [], [], 0)[0]:
        tail = (tail + os.read(output, 1 << 20))[-_KEPT_BYTES:]
    with suppress(OSError):  # Its reader may be gone.
        os.write(2, tail)
    os._exit(code if code >= 0 else SIGNALLED - code)
