"""The processor's own counters, through Linux's perf_event_open."""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import struct
import sys

from .channel import Refusal
from .probes import Probe

# From the kernel's tables of system calls, and from linux/perf_event.h.
_SYSTEM_CALLS = {"x86_64": 298, "aarch64": 241}
_DISABLED, _INHERIT, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR, _ENABLE_ON_EXEC = 1, 2, 32, 64, 4096
_WITH_TIMES = 3  # A reading is the count, the time enabled, and the time running.
_ATTRIBUTE_BYTES = 64  # The first version of perf_event_attr, which every kernel takes.


def open_counter(event: list[int], *, from_exec: bool = False) -> int:
    """Count in this thread and all that it starts; with `from_exec`, only in what it executes."""
    if sys.platform != "linux" or platform.machine() not in _SYSTEM_CALLS:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    flags = _INHERIT | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
    flags |= _DISABLED | _ENABLE_ON_EXEC if from_exec else 0
    fields = (event[0], _ATTRIBUTE_BYTES, event[1], 0, 0, _WITH_TIMES, flags)
    attributes = ctypes.create_string_buffer(struct.pack("IIQQQQQ", *fields), _ATTRIBUTE_BYTES)
    call, number = ctypes.CDLL(None, use_errno=True).syscall, _SYSTEM_CALLS[platform.machine()]
    if (counter := call(number, attributes, *map(ctypes.c_long, (0, -1, -1, 0)))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(counter)


def read_counter(counter: int) -> int:
    count, enabled, running = struct.unpack("QQQ", os.read(counter, 24))
    if running < 0.99 * enabled:
        raise Refusal(
            "the hardware counter ran only part of the time: another program uses the counters, "
            "or the case ran on another type of core",
            "skipped",
        )
    return int(count)


class Counter(Probe):
    def __init__(self, event: list[int]) -> None:
        self._counter, self._count = open_counter(event), 0

    def __enter__(self) -> None:
        self._count -= read_counter(self._counter)

    def __exit__(self, *_: object) -> None:
        self._count += read_counter(self._counter)

    def take(self) -> int:
        count, self._count = self._count, 0
        return count

    def close(self) -> None:
        os.close(self._counter)
