"""JMH's JSON. A case is named by its method and parameters, and its value is the score."""

import math
from collections import defaultdict
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from benchfleet.agent.formats.entry import LARGEST, Entry, Items, Origin, facts
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import told_apart


class _Metric(BaseModel):
    score: float  # JMH writes "NaN" as text.
    unit: str = Field(alias="scoreUnit")
    forks: Items[Items[float]] = Field([], alias="rawData")


class _Benchmark(BaseModel):
    benchmark: str
    mode: str = ""
    threads: int = Field(1, ge=1, lt=1 << 31)
    params: dict[str, Any] = {}
    java: str | None = Field(None, alias="jdkVersion")
    primary: _Metric = Field(alias="primaryMetric")
    secondary: dict[str, _Metric] = Field({}, alias="secondaryMetrics")

    @property
    def name(self) -> str:
        return "/".join(
            [self.benchmark, *(f"{key}={own}" for key, own in sorted(self.params.items()))]
        )


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and "primaryMetric" in first


def read(document: Any, spelling: Spelling) -> list[Entry]:
    benchmarks, modes = TypeAdapter(Items[_Benchmark]).validate_python(document), defaultdict(set)
    for own in benchmarks:
        modes[own.name].add(own.mode)

    def full_name(own: _Benchmark) -> str:
        """Name the mode, unless the unit alone would keep it from joining another's history."""
        named = len(modes[own.name]) > 1 or own.mode not in ("avgt", "thrpt")
        threads = f"/threads={own.threads}" if own.threads > 1 else ""
        return own.name + (f"/mode={own.mode}" if named else "") + threads

    return list(map(_entry, told_apart(list(map(full_name, benchmarks))), benchmarks))


def _entry(name: str, own: _Benchmark) -> Entry:
    metric, scale = metric_for(own.primary.unit, "")
    entry = Entry(
        name, Origin(environment=facts(java=own.java)), metric=metric, threads=own.threads
    )
    if not math.isfinite(own.primary.score):
        entry.status, entry.reason = Status.FAILED, f"its score is {own.primary.score}"
        return entry
    entry.value = own.primary.score * scale
    entry.samples = [
        value * scale for fork in own.primary.forks for value in fork if abs(value) < LARGEST
    ]
    scores = {key.lstrip("·"): other.score for key, other in own.secondary.items()}
    entry.counters = {key: score for key, score in scores.items() if abs(score) < LARGEST}
    return entry
