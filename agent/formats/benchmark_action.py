"""The history that github-action-benchmark keeps in data.js. A case is SUITE/BENCHMARK."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from benchfleet.agent.formats.entry import (
    Entry,
    Items,
    Milliseconds,
    Moment,
    Origin,
    from_milliseconds,
)
from benchfleet.agent.formats.records import Record
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import conversion, metric_for
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import Metric
from benchfleet.agent.names import told_apart

PREFIX = "window.BENCHMARK_DATA"

_DIRECTIONS = {"customBiggerIsBetter": "higher", "customSmallerIsBetter": "lower"}
_PROCESSORS = re.compile(r"\n(\d+) procs")  # The action moves the -8 of Go's names here.
_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv)")  # Of Google Benchmark's repetitions.


class Bench(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    name: str
    value: float | None = None
    unit: str | None = None
    extra: Any = None

    @property
    def plain_unit(self) -> str:
        return (self.unit or "").partition("\t")[0].strip() or "1"  # Go's goes on after a tab.


class _Commit(BaseModel):
    id: str
    timestamp: Moment | None = None
    message: str | None = None


class _Run(BaseModel):
    commit: _Commit
    date: Milliseconds
    tool: str = ""
    benches: Items[Bench]


class _File(BaseModel):
    address: str = Field("", alias="repoUrl")
    entries: dict[str, Items[_Run]]


def json_in(script: str) -> str:
    return script.partition("=")[2].strip().rstrip(";")


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("entries"), dict)


def read(document: Any, spelling: Spelling) -> Iterator[Record]:
    file, firsts = _File.model_validate(document), dict[str, Metric]()
    project = file.address.rstrip("/").rpartition("/")[2] or None
    for suite, run in ((suite, run) for suite, runs in file.entries.items() for run in runs):
        commit, time = run.commit, from_milliseconds(run.date)
        subject = commit.message and commit.message.partition("\n")[0]
        origin = Origin(
            project, time=time, revision=commit.id, committed=commit.timestamp, subject=subject
        )
        names = {bench.name for bench in run.benches} if run.tool == "googlecpp" else set()
        for name, repetitions in grouped(run.benches, run.tool):
            if (aggregate := _AGGREGATE.fullmatch(name)) and aggregate[1] in names:
                yield Record(f'"{name}"', why_not=f'it sums up the rows of "{aggregate[1]}"')
                continue
            entry = entry_of(f"{suite}/{name}", repetitions, origin, _DIRECTIONS.get(run.tool, ""))
            entry.suite, metric = suite, entry.metric
            first = firsts.setdefault(entry.case, metric) if entry.value is not None else metric
            if first.better != metric.better or not conversion(metric.unit, first.unit):
                entry.case += f" ({metric.unit}, {metric.better} is better)"
            yield Record.of(entry)


def grouped(benches: Sequence[Bench], tool: str) -> list[tuple[str, list[Bench]]]:
    """Return each benchmark's name and repetitions, in one run.

    Repetitions follow each other. A name that comes back after another benchmark's is a namesake,
    as from another package or program, and is numbered.
    """
    groups, variants = list[tuple[str, list[Bench]]](), defaultdict(set)
    adjacent, family = dict[object, list[Bench]](), ""
    for position, bench in enumerate(benches):
        # The action lists each further figure of a line of Go's as "NAME - UNIT".
        if (present := bench.name.removesuffix(f" - {bench.unit}")) != family:
            adjacent, family = {}, present
        variant = _variant(bench, tool, position)
        variants[bench.name].add(variant)
        if (key := (bench.name, bench.plain_unit, variant)) not in adjacent:
            groups.append((variant, adjacent.setdefault(key, [])))
        adjacent[key].append(bench)
    names = [
        f"{first.name}{variant}" if tool == "go" and len(variants[first.name]) > 1 else first.name
        for variant, (first, *_) in groups
    ]
    return list(zip(told_apart(names), (group for _, group in groups), strict=True))


def _variant(bench: Bench, tool: str, position: int) -> str:
    """Return what the repetitions of a benchmark share, beside their name and unit."""
    if tool == "go":
        return f"-{found[1]}" if (found := _PROCESSORS.search(str(bench.extra))) else ""
    if tool == "googlecpp":
        return ""
    # The other tools sum up their repetitions themselves.
    return str(bench.extra) if tool.startswith("custom") else str(position)


def entry_of(name: str, repetitions: Sequence[Bench], origin: Origin, better: str) -> Entry:
    metric, scale = metric_for(repetitions[0].plain_unit, better)
    values = [math.nan if bench.value is None else bench.value * scale for bench in repetitions]
    if not all(map(math.isfinite, values)):
        return Entry(name, origin, None, metric, Status.FAILED, "it has no value")
    return Entry(name, origin, median(values), metric, samples=values if values[1:] else ())
