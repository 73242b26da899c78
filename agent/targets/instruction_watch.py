"""Samples which instructions some processes run, to see whether they keep to their level.

It stops a running thread for a moment, and reads the code that the thread is sure to run next.
"""

import os
import platform
import signal
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

from benchfleet.agent.profilers import machine_code

_PAUSE, _MOST_WAIT = 0.0001, 0.005  # Seconds between samples, and for a thread to stop.
_CODE_BYTES = 256
# Compilers use tzcnt and lzcnt in any x86 code, since older CPUs run them as bsf and bsr.
_HARMLESS = {"bmi1", "lzcnt"}


class InstructionWatch:
    """Samples while its block lasts. `processes` returns the ids of those to look at."""

    def __init__(self, processes: Callable[[], Iterable[int]]) -> None:
        self._processes = processes
        self._code: list[bytes] = []

    def __enter__(self) -> Self:
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.set()
        self._thread.join()

    @property
    def samples(self) -> int:
        return len(self._code)

    def features(self) -> Counter[str]:
        """Return in how many samples each feature was used."""
        return Counter(feature for code in self._code for feature in _features(code) - _HARMLESS)

    def _sample(self) -> None:
        while not self._ending.wait(_PAUSE):
            for process in self._processes():
                with suppress(OSError):  # It has ended, or the system does not let us look.
                    self._look_at(process)

    def _look_at(self, process: int) -> None:
        threads = Path(f"/proc/{process}/task").iterdir()
        if not (running := [thread for thread in threads if _state(thread) == "R"]):
            return
        os.kill(process, signal.SIGSTOP)
        try:
            deadline = time.monotonic() + _MOST_WAIT
            for thread in running:
                while _state(thread) == "R" and time.monotonic() < deadline:
                    time.sleep(0.00002)
                if (place := _place(thread)) and not _is_starting_up(process, place):
                    self._code.append(_code_at(process, place))
        finally:
            os.kill(process, signal.SIGCONT)


def descendants(process: int) -> Iterator[int]:
    """Yield a process's descendants, each before its own. psutil would read every process."""
    with suppress(OSError):
        for thread in Path(f"/proc/{process}/task").iterdir():
            for child in map(int, (thread / "children").read_text().split()):
                yield child
                yield from descendants(child)


def _state(thread: Path) -> str:
    return (thread / "stat").read_bytes().rpartition(b")")[2].split()[0].decode()


def _place(thread: Path) -> int | None:
    """Return the program counter of a thread that is stopped, and in no system call."""
    number, *rest = (thread / "syscall").read_text().split()
    return int(rest[-1], 16) if number == "-1" else None


def _code_at(process: int, place: int) -> bytes:
    with Path(f"/proc/{process}/mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), _CODE_BYTES, place)


def _is_starting_up(process: int, place: int) -> bool:
    """Return whether an address is in the dynamic loader."""
    for line in Path(f"/proc/{process}/maps").read_bytes().splitlines():
        if b"/ld-" in line:
            start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
            if start <= place < end:
                return True
    return False


def _features(code: bytes) -> set[str]:
    """Return the features that some code needs, up to its first jump."""
    if platform.machine() == "x86_64":
        return machine_code.features_until_jump_x86(code)
    words = (word for (word,) in struct.iter_unpack("<I", code))
    return machine_code.features_until_jump_arm(words)
