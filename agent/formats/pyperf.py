"""The JSON of pyperf and pyperformance. A case's value is the mean, as pyperf shows it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.cpus import named_cpu
from benchfleet.agent.formats.entry import Duration, Entry, Items, Moment, Origin, facts
from benchfleet.agent.formats.records import Record, with_namesakes_apart
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status

# Format 5 and earlier had the second name of each.
_Metadata = Annotated[
    dict[str, Any], Field(validation_alias=AliasChoices("metadata", "common_metadata"))
]
_Values = Annotated[Items[Duration], Field(validation_alias=AliasChoices("values", "samples"))]
_UNITS = {"byte": "B", "integer": "1"}


class _Run(BaseModel):
    metadata: _Metadata = {}
    values: _Values = []


class _Benchmark(BaseModel):
    metadata: _Metadata = {}
    runs: Items[_Run]


class _File(BaseModel):
    metadata: _Metadata = {}
    benchmarks: Items[_Benchmark]


class _Facts(BaseModel):
    name: str = ""
    unit: str = "second"
    date: Moment | None = None
    hostname: str | None = None
    cpu_model_name: str | None = None
    python_implementation: str = "cpython"
    python_version: str = ""
    python_executable: str = ""
    python_config_args: str = ""
    python_compiler: str | None = None
    commit_id: str | None = None
    commit_branch: str | None = None
    commit_date: Moment | None = None


def recognises(document: Any) -> bool:
    benchmarks = document.get("benchmarks") if isinstance(document, dict) else None
    first = benchmarks[0] if isinstance(benchmarks, list) and benchmarks else None
    return isinstance(first, dict) and "runs" in first


def read(document: Any, spelling: Spelling) -> list[Record]:
    file = _File.model_validate(document)
    return with_namesakes_apart(
        Record.of(entry)
        for benchmark in file.benchmarks
        for entry in _entries(file.metadata | benchmark.metadata, benchmark.runs or [_Run()])
    )


def _entries(common: dict[str, Any], runs: list[_Run]) -> Iterator[Entry]:
    """Yield a result for each origin, since --append can add the runs of any machine or Python."""
    groups = dict[str, tuple[_Facts, list[float]]]()
    for run in runs:
        known = _Facts.model_validate(common | run.metadata)
        key = repr((known.name, known.unit, replace(_origin(known), time=None)))
        groups.setdefault(key, (known, []))[1].extend(run.values)
    for known, values in groups.values():
        yield _entry(known, values)


def _entry(known: _Facts, values: list[float]) -> Entry:
    if not known.name:
        raise BadInput("a benchmark has no name")
    name = known.name + (
        "/memory" if known.unit == "byte" else ""
    )  # Its times have the plain name.
    metric, scale = metric_for(_UNITS.get(known.unit, known.unit), "")
    if not (samples := [value * scale for value in values]):
        reason = "it has only calibration runs"
        return Entry(name, _origin(known), None, metric, Status.SKIPPED, reason)
    statistic = "mean" if metric.unit == "s" else None
    return Entry(name, _origin(known), fmean(samples), metric, samples=samples, statistic=statistic)


def _origin(known: _Facts) -> Origin:
    return Origin(
        node=known.hostname,
        time=known.date,
        revision=known.commit_id,
        branch=known.commit_branch,
        committed=known.commit_date,
        cpu=named_cpu(known.cpu_model_name),
        environment=facts(python=_interpreter(known), compiler=known.python_compiler),
    )


def _interpreter(known: _Facts) -> str:
    """Return a version such as "3.12.4", "pypy 7.3.17", or "3.13.1t" if it is free-threaded."""
    options, program = known.python_config_args, known.python_executable
    # Windows has no options of configure, so there only the program's name tells.
    free = "--disable-gil" in options or re.search(r"python3\.\d+t(\.exe)?$", program)
    flags = ("t" if free else "") + ("d" if "--with-pydebug" in options else "")
    version = known.python_version.partition(" ")[0]
    return f"{known.python_implementation.removeprefix('cpython')} {version}{flags}".strip()
