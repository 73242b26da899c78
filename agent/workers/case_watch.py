"""Watches from inside a Python worker whether a case can run beside other processes of its suite.

The counters and descriptors of a process miss a port or a lock that a call takes and gives back.
So the functions that take them note their first use, and nothing else is slowed.
"""

# pathlib is slow to load.
# ruff: noqa: PTH113, PTH115, PTH208
from __future__ import annotations

import _socket
import builtins
import ctypes
import fcntl
import io
import math
import os
import socket
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.machinery import SourceFileLoader
from typing import Any

from .channel import Channel, Message
from .keeper import adopt_orphans, children
from .sharing import SharingWatch

_DRAINING_SECONDS = 2  # The longest to wait until the keeper has read what a case printed.
_THREAD_SECONDS = 0.0002  # Other threads that take less CPU time during a case are idle.
_UNNAMED = 2  # The bytes in the address of a Unix socket that has no name.

_PLAIN_OPEN = open
_SOCKET: Any = socket.socket  # A test may replace that name.

_noted: set[str] = set()  # The watched functions that have been called since the case began.
_fixed_addresses: set[int] = set()  # The inodes of the sockets that were bound to one.
_set_up_files: set[str] = set()  # The real paths of those that were opened for writing.
_bytecode_writes: list[int] = []  # The bytes of each.


def install() -> None:
    """Prepare for watching. It has to come before the suite's imports."""
    adopt_orphans()
    _SOCKET.bind = _bind
    SourceFileLoader.set_data = _counted(SourceFileLoader.set_data)  # type: ignore[method-assign]


class CaseWatch(SharingWatch):
    """Covers a case from its set-up on, and whatever the process still holds from before."""

    most_bytes = math.inf  # The runner judges its peak, by the node's memory and lanes.

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        _noted.clear()
        for name in ("connect", "connect_ex", "sendto"):
            _note_next_call(_SOCKET, name)
        for name in ("flock", "lockf"):
            _note_next_call(fcntl, name)
        self._others_before = _work_of_others()
        super().__init__(os.getpid())
        _set_up_files.clear()
        _replace_open(_PLAIN_OPEN, _NOTING_OPEN)

    def end_set_up(self) -> None:
        """Stop noting the files that are opened for writing, since that would slow the calls."""
        _replace_open(_NOTING_OPEN, _PLAIN_OPEN)

    def can_share(self, our_bytes: int = 0) -> bool:
        return not (_noted or _set_up_files) and super().can_share(our_bytes)

    def is_alone(self) -> bool:
        """Return whether no other thread, child or server can have worked for the case so far."""
        threads, faults = _work_of_others()
        has_threads = threads - self._others_before[0] > _THREAD_SECONDS
        has_children = faults > self._others_before[1] or children()
        return not (has_threads or has_children or _noted or any(map(_has_name, _descriptors())))

    def while_set_up(self) -> Message:
        """Note what the case holds, and return what could collide with the other side."""
        self.end_set_up()
        self.look()
        return {"holds_lock": _holds_lock(), "set_up_files": sorted(_set_up_files)}

    def finish(self) -> Message:
        """Return what was seen, once the case is torn down."""
        found: Message = {"can_share": self.can_share(), "peak_bytes": 0}
        with suppress(OSError):
            found["peak_bytes"] = _number("/proc/self/status", "VmHWM:") << 10
            with _PLAIN_OPEN("/proc/self/clear_refs", "w") as file:
                file.write("5")  # The next case gets a peak of its own.
        return {**found, "left_behind": _has_leftovers() or _holds_lock()}

    def _counts(self) -> dict[str, float]:
        """Count every byte that was not printed, since a file in memory is never stored."""
        printed, counts = _printed_bytes(), super()._counts()
        written = counts["written"] - printed - self._channel.sent_bytes - sum(_bytecode_writes)
        return {**counts, "written": written, "stored": written}

    def _is_contested(self, descriptor: str) -> bool:
        number = int(descriptor.rpartition("/")[2])
        if _socket_inode(number):
            return _has_name(number)  # An event loop has a pair that nobody else can reach.
        return super()._is_contested(descriptor) or _is_exclusive(number)


def _noting_open(file: Any, *arguments: Any, **options: Any) -> Any:
    opened = _PLAIN_OPEN(file, *arguments, **options)
    if not isinstance(file, int) and opened.writable() and os.path.isfile(file):
        _set_up_files.add(os.fsdecode(os.path.realpath(file)))
    return opened


_NOTING_OPEN = partial(_noting_open)  # Like `open`, a partial does not bind to a class.


def _replace_open(old: Any, new: Any) -> None:
    for module in (builtins, io):
        if module.open is old:  # Else a test has a stand-in of its own there.
            vars(module)["open"] = new


def _bind(self: socket.socket, address: Any) -> None:
    _noted.add("bind")
    _socket.socket.bind(self, address)
    if not (isinstance(address, tuple) and address[1:2] == (0,)):  # Port 0 is any that is free.
        _fixed_addresses.add(_socket_inode(self.fileno()))


def _note_next_call(owner: Any, name: str) -> None:
    plain = getattr(owner, name)

    def noting(*arguments: Any, **options: Any) -> Any:
        _noted.add(name)
        if getattr(owner, name) is noting:
            setattr(owner, name, plain)
        return plain(*arguments, **options)

    if getattr(plain, "__code__", None) is not noting.__code__:
        setattr(owner, name, noting)


def _counted(write: Callable[..., None]) -> Callable[..., None]:
    def counted(*arguments: Any, **options: Any) -> None:
        before = _written_bytes()
        write(*arguments, **options)
        _bytecode_writes.append(_written_bytes() - before)

    return counted


def _written_bytes() -> int:
    with suppress(OSError):
        return _number("/proc/self/io", "wchar:")
    return 0


def _printed_bytes() -> int:
    """Return all that the keeper has read. It sleeps once it has read this process's output."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()
    keeper, deadline = f"/proc/{os.getppid()}", time.monotonic() + _DRAINING_SECONDS
    while _text(f"{keeper}/stat").rpartition(") ")[2][0] != "S" and time.monotonic() < deadline:
        time.sleep(0.0005)
    return _number(f"{keeper}/io", "rchar:")


def _work_of_others() -> tuple[float, int]:
    """Return the CPU seconds of the other threads, and the page faults of children that ended."""
    threads = time.process_time() - time.thread_time()
    with suppress(OSError):
        return threads, int(_text("/proc/self/stat").rpartition(")")[2].split()[8])
    return threads, 0


def _has_leftovers() -> bool:
    """Return whether a thread is still running, or a process that was started is not reaped."""
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return "threading" in sys.modules and sys.modules["threading"].active_count() > 1
    return True


def _descriptors() -> list[int]:
    with suppress(OSError):
        return list(map(int, os.listdir("/proc/self/fd")))
    return []


def _socket_inode(descriptor: int) -> int:
    """Return 0 for what is no socket."""
    with suppress(OSError):
        status = os.fstat(descriptor)
        return status.st_ino if stat.S_ISSOCK(status.st_mode) else 0
    return 0


def _has_name(descriptor: int) -> bool:
    """Return whether it is a socket with an address at either end."""
    if not _socket_inode(descriptor):
        return False
    library = ctypes.CDLL(None)  # A socket object would change the descriptor's blocking mode.
    for ask in (library.getsockname, library.getpeername):
        size = ctypes.c_uint(0)
        if ask(descriptor, None, ctypes.byref(size)) == 0 and size.value > _UNNAMED:
            return True
    return False


def _holds_lock() -> bool:
    return any(map(_is_exclusive, _descriptors()))


def _is_exclusive(descriptor: int) -> bool:
    """Return whether it holds a fixed address, or a lock on a file outside this side's folders."""
    if inode := _socket_inode(descriptor):
        return inode in _fixed_addresses
    with suppress(OSError):
        is_locked = " WRITE " in _text(f"/proc/self/fdinfo/{descriptor}")
        file = os.readlink(f"/proc/self/fd/{descriptor}")
        return is_locked and not file.startswith(os.getcwd() + os.sep)  # noqa: PTH109
    return False


def _number(file: str, label: str) -> int:
    return int(_text(file).partition(label)[2].split()[0])


def _text(file: str) -> str:
    with _PLAIN_OPEN(file, "rb") as opened:
        return opened.read().decode(errors="replace")
