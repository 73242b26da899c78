"""criterion.rs: its output folder, and what it prints."""

import re
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from statistics import median
from typing import Annotated

from pydantic import BaseModel, Field

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Duration, Entry, Items, Origin
from benchfleet.agent.formats.units import conversion, seconds_in
from benchfleet.agent.names import told_apart

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TIMES = re.compile(r"\[[\d.]+ +\S+ +(\d+(?:\.\d+)?) +(\S+) +[\d.]+ +[^\s\]]+\]")
_ELEMENTS = {"elem/s": 1, "Kelem/s": 1e3, "Melem/s": 1e6, "Gelem/s": 1e9}
_THROUGHPUTS = {"Bytes": "bytes/s", "BytesDecimal": "bytes/s", "Elements": "elements/s"}


class Benchmark(BaseModel):
    full_id: str
    throughput: dict[str, object] | None = None


class Sample(BaseModel):
    iters: Annotated[Items[Annotated[float, Field(ge=1)]], Field(min_length=1)]
    times: Items[Duration]  # Nanoseconds, for so many iterations.


def benchmark_folders(root: Path) -> list[Path]:
    """Return the folders of the last run, named `new`. `base` and named baselines are older."""
    return sorted(path.parent for path in root.rglob("sample.json") if path.parent.name == "new")


def read_benchmark(benchmark: Benchmark, sample: Sample, written: datetime) -> Entry:
    if len(sample.iters) != len(sample.times):
        raise BadInput('"iters" and "times" differ in length')
    samples = [time / count * 1e-9 for time, count in zip(sample.times, sample.iters, strict=True)]
    value, amounts = median(samples), (benchmark.throughput or {}).items()
    rates = {
        _THROUGHPUTS[kind]: amount / value
        for kind, amount in amounts
        if kind in _THROUGHPUTS and isinstance(amount, int) and value
    }
    return Entry(benchmark.full_id, Origin(time=written), value, samples=samples, rates=rates)


def read_text(lines: Iterable[str]) -> list[Entry]:
    """Read the estimate of each `time: [low estimate high]`. A long name is on the line above."""
    entries, before = list[Entry](), ""
    for number, raw in enumerate(lines, 1):
        line = _COLOUR.sub("", raw).strip()
        name, marker, rest = line.rpartition("time:")
        if marker and (times := _TIMES.match(rest.strip())):
            if not (scale := seconds_in(times[2])):
                raise BadInput(f'line {number}: "{times[2]}" is not a unit of time')
            entries.append(Entry(name.strip() or before, Origin(), float(times[1]) * scale))
        elif entries and line.startswith("thrpt:") and (rates := _TIMES.search(line)):
            entries[-1].rates = _rate(float(rates[1]), rates[2])
        before = line or before
    for entry, name in zip(entries, told_apart([entry.case for entry in entries]), strict=True):
        entry.case = name
    return entries


def _rate(amount: float, unit: str) -> dict[str, float]:
    if unit in _ELEMENTS:
        return {"elements/s": amount * _ELEMENTS[unit]}
    factor = conversion(unit, "bytes/s")
    return {"bytes/s": amount * factor} if factor else {}
