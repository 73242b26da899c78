"""Peak resident memory on Linux, of a process together with all that it starts."""

from __future__ import annotations

import ctypes
import gc
import os
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path

from .probes import Probe

_C_LIBRARY = ctypes.CDLL(None)
_POLL_SECONDS = 0.002  # Filling memory takes about this long for each 4 MB.
_PR_SET_THP_DISABLE = 41  # From linux/prctl.h. Children inherit it.


def without_huge_pages() -> None:
    """Keep memory from growing in steps of 2 MiB that depend on where it happens to lie."""
    if sys.platform == "linux":
        _C_LIBRARY.prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)


class FamilyWatch:
    """This polls the memory of a process and its descendants, whose sum no counter keeps."""

    def __init__(self, root: int) -> None:
        self._root, self._done, self.peak = root, threading.Event(), 0
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def _poll(self) -> None:
        while not self._done.wait(_POLL_SECONDS):
            if len(members := family(self._root)) > 1:
                self.peak = max(self.peak, own_bytes(members))

    def stop(self) -> int:
        """Return the highest sum while there was more than one process."""
        self._done.set()
        self._thread.join()
        return self.peak


def family(root: int) -> list[int]:
    members = [root]
    for parent in members:
        with suppress(OSError):  # It has ended.
            for listed in Path(f"/proc/{parent}/task").glob("*/children"):
                children = map(int, listed.read_text().split())
                members += [child for child in children if not _borrows_memory(child, parent)]
    return members


def _borrows_memory(child: int, parent: int) -> bool:
    """Return whether a child still runs in its parent's memory, as between vfork and exec."""
    return _proc(child, "statm") == _proc(parent, "statm")


def own_bytes(processes: list[int]) -> int:
    """Return their memory apart from mapped files. A page that they share counts once."""
    texts = (_proc(process, "smaps_rollup") for process in processes)
    return sum(_bytes(text, "Pss_Anon") + _bytes(text, "Pss_Shmem") for text in texts)


def _proc(process: int, name: str) -> str:
    with suppress(OSError):
        return Path(f"/proc/{process}/{name}").read_text()
    return ""


def _bytes(text: str, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+) kB", text, re.MULTILINE)
    return int(found[1]) << 10 if found else 0


def held_bytes() -> int:
    """Return the memory that this process and its descendants cannot give back."""
    _give_back()
    return own_bytes(family(os.getpid()))


def _give_back() -> None:
    """Collect garbage, and return free memory to the system."""
    gc.collect()
    with suppress(AttributeError):  # Only glibc has it.
        _C_LIBRARY.malloc_trim(0)


class PeakMemory(Probe):
    """This observes how far memory rises, during the first call, above what set-up left."""

    takes_first_call = True

    def __init__(self) -> None:
        without_huge_pages()
        self._pid, self._added = os.getpid(), 0

    def __enter__(self) -> None:
        self._watch = FamilyWatch(self._pid)
        _give_back()  # Or the call could reuse, unseen, what set-up has freed.
        self._family_before = own_bytes(family(self._pid))
        Path("/proc/self/clear_refs").write_text("5")  # This resets VmHWM, the peak.
        self._before = _bytes(_proc(self._pid, "status"), "VmRSS")

    def __exit__(self, *_: object) -> None:
        alone = _bytes(_proc(self._pid, "status"), "VmHWM") - self._before
        together = max(self._watch.stop(), own_bytes(family(self._pid))) - self._family_before
        self._added = max(0, alone, together)

    def take(self) -> int:
        return self._added
