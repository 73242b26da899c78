"""JMH's JSON and CSV. A case is named by its method and parameters, and its value is the score."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import csv_rows
from benchfleet.agent.formats.entry import LARGEST, Entry, Items, Origin, facts
from benchfleet.agent.formats.records import Record, with_namesakes_apart
from benchfleet.agent.formats.spelling import Numbers, Spelling
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status

COLUMNS = ("benchmark", "mode", "score", "unit")  # Of its CSV, beside some that may be left out.

_HOTSPOT = ("OpenJDK 64-Bit Server VM", "Java HotSpot(TM) 64-Bit Server VM")


class _Metric(BaseModel):
    score: float  # JMH writes "NaN" as text.
    unit: str = Field(alias="scoreUnit")
    forks: Items[Items[float]] = Field([], alias="rawData")


class _Benchmark(BaseModel):
    benchmark: str
    mode: str = ""
    threads: int = Field(1, ge=1, lt=1 << 31)
    params: dict[str, Any] = {}
    version: str | None = Field(None, alias="jdkVersion")
    machine: str | None = Field(None, alias="vmName")
    primary: _Metric = Field(alias="primaryMetric")
    secondary: dict[str, _Metric] = Field({}, alias="secondaryMetrics")

    @property
    def name(self) -> str:
        settings = (f"{key}={value}" for key, value in sorted(self.params.items()))
        return "/".join([self.benchmark, *settings])

    @property
    def jdk(self) -> str | None:
        is_usual = self.machine in (None, *_HOTSPOT)
        return self.version if is_usual or not self.version else f"{self.version} ({self.machine})"


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and "primaryMetric" in first


def read(document: Any, spelling: Spelling) -> list[Record]:
    return _records(TypeAdapter(Items[_Benchmark]).validate_python(document))


def read_csv(path: Path, header: csv_rows.Header, spelling: Spelling) -> list[Record]:
    """Read what -rf csv and -rf scsv write. Their decimal mark is that of the JVM's locale."""
    numbers = Numbers(spelling.decimal, header.separator)
    for _, _, row in csv_rows.rows(path, header):
        numbers.look(row.get("score", ""))
    benchmarks, left_out = list[_Benchmark](), []
    for line, _, row in csv_rows.rows(path, header):
        if missing := [name for name in COLUMNS if name not in row]:
            why = f"its {missing[0]} is missing"
            left_out.append(Record(f"line {line}", (), why, row.get("benchmark")))
            continue
        try:
            benchmark = _from_row(row, numbers)
        except BadInput as error:
            raise BadInput(f"line {line}: {error}") from None
        # A secondary score follows its benchmark's, as BENCHMARK:LABEL.
        method, _, label = benchmark.benchmark.partition(":")
        if label and benchmarks and benchmarks[-1].benchmark == method:
            benchmarks[-1].secondary[label] = benchmark.primary
        else:
            benchmarks.append(benchmark)
    return [*_records(benchmarks), *left_out]


def _from_row(row: dict[str, str], numbers: Numbers) -> _Benchmark:
    is_number = row["score"].lstrip("-") not in ("NaN", "Infinity")
    score = {"score": numbers.read(row["score"]) if is_number else "NaN", "scoreUnit": row["unit"]}
    params = {
        name.removeprefix(csv_rows.PARAMETER): text
        for name, text in row.items()
        if name.startswith(csv_rows.PARAMETER)
    }
    return _Benchmark.model_validate(row | {"params": params, "primaryMetric": score})


def _records(benchmarks: Sequence[_Benchmark]) -> list[Record]:
    modes = defaultdict(set)
    for benchmark in benchmarks:
        modes[benchmark.name].add(benchmark.mode)

    def full_name(benchmark: _Benchmark) -> str:
        """Name the mode, unless the unit alone would keep it from joining another's history."""
        named = len(modes[benchmark.name]) > 1 or benchmark.mode not in ("avgt", "thrpt")
        threads = f"/threads={benchmark.threads}" if benchmark.threads > 1 else ""
        return benchmark.name + (f"/mode={benchmark.mode}" if named else "") + threads

    entries = (_entry(full_name(benchmark), benchmark) for benchmark in benchmarks)
    return with_namesakes_apart(map(Record.of, entries))


def _entry(name: str, benchmark: _Benchmark) -> Entry:
    primary, origin = benchmark.primary, Origin(environment=facts(jdk=benchmark.jdk))
    metric, scale = metric_for(primary.unit, "")
    entry = Entry(name, origin, metric=metric, threads=benchmark.threads)
    if not math.isfinite(primary.score):
        entry.status, entry.reason = Status.FAILED, f"its score is {primary.score}"
        return entry
    entry.value = primary.score * scale
    entry.statistic = "mean" if metric.unit == "s" else None
    entry.samples = [
        value * scale for fork in primary.forks for value in fork if abs(value) < LARGEST
    ]
    entry.counters = {key.lstrip("·"): other.score for key, other in benchmark.secondary.items()}
    return entry
