"""Counts the timed calls' instructions, in a worker that runs under Valgrind's callgrind."""

from __future__ import annotations

import gc
import os
import re
import resource
import subprocess
import time
from pathlib import Path

from .channel import Refusal
from .probes import Probe

# Callgrind acts when the C library's functions of these names are called. Hardly any program does.
OPTIONS = ("--instr-atstart=no", "--zero-before=ctermid", "--dump-before=nice", "--dump-line=no")


class Instructions(Probe):
    """Imports and set-up run without instrumentation, which is ten times as fast."""

    def __init__(self, folder: str) -> None:
        self._folder, self._count, self._instrumented = Path(folder), 0, False

    def _instrument(self, state: str) -> None:
        where = [f"--pid={os.getpid()}", f"--vgdb-prefix={self._folder}/vgdb", "--max-invoke-ms=0"]
        with subprocess.Popen(["vgdb", *where, "instrumentation", state]) as sender:
            while sender.poll() is None:  # Valgrind looks for the command only while code runs.
                time.sleep(0.001)
        if sender.returncode:
            raise Refusal("vgdb could not reach Valgrind", "skipped")

    def __enter__(self) -> None:
        gc.collect()  # Or the garbage of set-up would decide which call pays for a collection.
        if not self._instrumented:
            gc.freeze()  # The next collections then take no time.
            self._instrument("on")
            self._instrumented = True
        self._children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        os.ctermid()

    def __exit__(self, *failure: object) -> None:
        os.nice(0)
        dumps = list(self._folder.glob(f"{os.getpid()}.*"))
        for dump in dumps:
            with dump.open("rb") as file:
                self._count += sum(map(int, re.findall(rb"\nsummary: (\d+)", file.read(1 << 14))))
            dump.unlink()
        if any(failure):
            return
        if not dumps:
            raise Refusal("callgrind wrote no count", "skipped")
        if resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt != self._children:
            raise Refusal(
                "it starts other processes, whose instructions Valgrind misses", "skipped"
            )

    def take(self) -> int:
        count, self._count = self._count, 0
        return count

    def close(self) -> None:
        if self._instrumented:
            self._instrument("off")
            gc.unfreeze()
