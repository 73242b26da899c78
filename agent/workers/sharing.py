"""Watches a process, to learn whether its case can run beside those of other lanes.

It can if it uses one thread and modest memory, starts no process, writes no file, and holds no
socket or device. Only Linux tells, and only Linux has lanes.
"""

# pathlib is slow to load.
# ruff: noqa: PTH110, PTH115, PTH116, PTH123, PTH202, PTH208
from __future__ import annotations

import os
import stat
import time
from collections.abc import Sequence

_OTHER_THREADS = 0.1  # The share of its time for which they may work, as a garbage collector does.
_HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")


class SharingWatch:
    """Covers what a process does from now on. It may be this process, or a zombie by the end.

    `ours` are the files that benchfleet has it write. With `moves_between_threads`, as in Go,
    it counts as one thread while its CPU time stays within the wall time.
    """

    most_bytes: float = 512 << 20  # At its peak. Lanes must not run a small node out of memory.

    def __init__(
        self, process: int, ours: Sequence[str] = (), *, moves_between_threads: bool = False
    ) -> None:
        self._process, self._ours = process, [os.path.realpath(file) for file in ours]
        self._moves_between_threads, self._is_large = moves_between_threads, False
        try:
            self._before, self._is_exclusive = self._counts(), False
        except OSError:
            self._is_exclusive = True

    def count_from(self, start: float) -> None:
        """Cover the whole life of a process that began at this moment of the monotonic clock."""
        if not self._is_exclusive:
            self._before = {**dict.fromkeys(self._before, 0), "wall": start}

    def look(self) -> None:
        """Note what it holds at this moment, which leaves no trace later. It takes about 0.1 ms."""
        try:
            self._is_exclusive = self._is_exclusive or self._holds_something()
            _, _, peak = self._read("status").partition("VmHWM:")
            self._is_large |= bool(peak) and int(peak.split()[0]) << 10 > self.most_bytes
        except (FileNotFoundError, ProcessLookupError, PermissionError):  # It is just ending.
            return

    def can_share(self, our_bytes: int = 0) -> bool:
        """Return the answer so far. Ask before it is reaped. `our_bytes` went to no named file."""
        if self.may_collide(our_bytes) or self._is_large:
            return False
        one_thread = self._used["wall" if self._moves_between_threads else "main_thread"]
        return self._used["cpu"] <= (1 + _OTHER_THREADS) * one_thread + 0.001

    def may_collide(self, our_bytes: int = 0) -> bool:
        """Return whether it may have taken a port or a file that the other side takes too."""
        self.look()
        if self._is_exclusive:
            return True
        try:
            used = {name: count - self._before[name] for name, count in self._counts().items()}
        except OSError:
            return True
        self._used = used
        our_bytes += sum(os.path.getsize(file) for file in self._ours if os.path.exists(file))
        # The first count includes pipes, and the second one goes by whole pages.
        has_written = used["written"] > our_bytes and used["stored"] > 0
        return has_written or used["faults_of_children"] > 0

    def _counts(self) -> dict[str, float]:
        output = dict(line.split(": ") for line in self._read("io").splitlines())
        return {
            # This is the clock that clock_getcpuclockid(3) gives. Reading it updates the next.
            "cpu": time.clock_gettime(~self._process << 3 | 2),
            "main_thread": int(self._read("schedstat").split()[0]) / 1e9,
            "wall": time.monotonic(),
            "written": int(output["wchar"]),
            "stored": int(output["write_bytes"]),
            "faults_of_children": int(self._read("stat").rpartition(")")[2].split()[8]),
        }

    def _holds_something(self) -> bool:
        folder = f"/proc/{self._process}"
        if any(self._read(f"task/{thread}/children") for thread in os.listdir(f"{folder}/task")):
            return True
        return any(self._is_contested(f"{folder}/fd/{name}") for name in os.listdir(f"{folder}/fd"))

    def _is_contested(self, descriptor: str) -> bool:
        try:
            target, kind = os.readlink(descriptor), os.stat(descriptor)
            is_writable = bool(os.lstat(descriptor).st_mode & stat.S_IWUSR)
        except FileNotFoundError:  # It has been closed.
            return False
        if stat.S_ISREG(kind.st_mode):  # No other process can open a file that has no name.
            return (
                is_writable
                and kind.st_nlink > 0
                and target.startswith("/")
                and target not in self._ours
            )
        is_device = stat.S_ISCHR(kind.st_mode) or stat.S_ISBLK(kind.st_mode)
        return stat.S_ISSOCK(kind.st_mode) or (is_device and target not in _HARMLESS_DEVICES)

    def _read(self, name: str) -> str:
        with open(f"/proc/{self._process}/{name}", errors="replace") as file:
            return file.read()
