"""The history that github-action-benchmark keeps in data.js. A case is SUITE/BENCHMARK."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from benchfleet.agent.formats.entry import (
    Entry,
    Items,
    Milliseconds,
    Moment,
    Origin,
    from_milliseconds,
)
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import conversion, metric_for
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import Metric
from benchfleet.agent.names import told_apart

PREFIX = "window.BENCHMARK_DATA"

_DIRECTIONS = {"customBiggerIsBetter": "higher", "customSmallerIsBetter": "lower"}


class _Commit(BaseModel):
    id: str
    timestamp: Moment | None = None


class _Bench(BaseModel):
    name: str
    value: float | None = None
    unit: str | None = None


class _Run(BaseModel):
    commit: _Commit
    date: Milliseconds
    tool: str = ""
    benches: Items[_Bench]


class _File(BaseModel):
    address: str = Field("", alias="repoUrl")
    entries: dict[str, Items[_Run]]


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("entries"), dict)


def read(document: Any, spelling: Spelling) -> Iterator[Entry]:
    file, firsts = _File.model_validate(document), dict[str, Metric]()
    project = file.address.rstrip("/").rpartition("/")[2] or None
    for suite, run in ((suite, run) for suite, runs in file.entries.items() for run in runs):
        commit, time = run.commit, from_milliseconds(run.date)
        origin = Origin(project, time=time, revision=commit.id, committed=commit.timestamp)
        names = told_apart([f"{suite}/{bench.name}" for bench in run.benches])
        for name, bench in zip(names, run.benches, strict=True):
            unit = (bench.unit or "").partition("\t")[0].strip() or "1"  # Go's goes on after a tab.
            metric, scale = metric_for(unit, _DIRECTIONS.get(run.tool, ""))
            if bench.value is None or not math.isfinite(bench.value):
                yield Entry(
                    name, origin, None, metric, Status.FAILED, "it has no value", suite=suite
                )
                continue
            first = firsts.setdefault(name, metric)
            alike = first.better == metric.better and conversion(metric.unit, first.unit)
            case = name if alike else f"{name} ({metric.unit}, {metric.better} is better)"
            yield Entry(case, origin, bench.value * scale, metric, suite=suite)
