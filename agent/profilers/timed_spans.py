"""Finds when a Google Benchmark program's timer ran, so that set-up can be left out."""

import struct
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import preload

_SOURCE = Path(__file__).with_suffix(".c")


class Span(NamedTuple):
    start: float  # These two are seconds on the monotonic clock.
    end: float
    cpu_seconds: float
    counted: int  # Of the hardware counter, if there is one.


def prefix(node: NodeSettings, output: Path) -> list[str]:
    """Return the start of a command that notes its spans in `output`. It needs the host lock."""
    output.unlink(missing_ok=True)
    return preload.prefix(node, _SOURCE, f"BENCHFLEET_SPANS={output}")


def read(output: Path) -> list[Span]:
    readings = list(struct.iter_unpack("QQQ", output.read_bytes() if output.exists() else b""))
    if not readings or len(readings) % 2:
        reason = "its timer cannot be followed: it is linked statically, or reads CPU time itself"
        raise Refused(Status.SKIPPED, reason)
    return [
        Span(start[1] / 1e9, end[1] / 1e9, (end[0] - start[0]) / 1e9, end[2] - start[2])
        for start, end in zip(readings[::2], readings[1::2], strict=True)
    ]


def of_last_run(spans: Sequence[Span], cpu_seconds: float) -> list[Span]:
    """Return the last spans in a row that add up to the CPU time that the program reported.

    Those of a MemoryManager's or a ProfilerManager's loop may follow them.
    """
    totals = [0.0, *accumulate(span.cpu_seconds for span in spans)]
    rounding = 1e-9 + 1e-6 * cpu_seconds  # Of the report.
    for end in range(len(spans), 0, -1):
        start = bisect_left(totals, totals[end] - cpu_seconds - rounding, hi=end - 1)
        if abs(totals[end] - totals[start] - cpu_seconds) <= rounding:
            return list(spans[start:end])
    raise Refused(Status.SKIPPED, "its timer cannot be followed: it runs on several threads")
