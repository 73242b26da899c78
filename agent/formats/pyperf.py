"""The JSON of pyperf and pyperformance. A case's value is the mean, as pyperf shows it."""

from statistics import fmean
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Duration, Entry, Items, KnownCpu, Moment, Origin, facts
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import told_apart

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
    commit_id: str | None = None
    commit_branch: str | None = None
    commit_date: Moment | None = None


def recognises(document: Any) -> bool:
    benchmarks = document.get("benchmarks") if isinstance(document, dict) else None
    first = benchmarks[0] if isinstance(benchmarks, list) and benchmarks else None
    return isinstance(first, dict) and "runs" in first


def read(document: Any, spelling: Spelling) -> list[Entry]:
    file = _File.model_validate(document)
    entries = [_entry(file.metadata | own.metadata, own.runs) for own in file.benchmarks]
    for entry, name in zip(entries, told_apart([entry.case for entry in entries]), strict=True):
        entry.case = name
    return entries


def _entry(common: dict[str, Any], runs: list[_Run]) -> Entry:
    known = _Facts.model_validate(common | (runs[0].metadata if runs else {}))
    if not known.name:
        raise BadInput("a benchmark has no name")
    known.name += "/memory" if known.unit == "byte" else ""  # Its times have the plain name.
    interpreter = known.python_implementation.removeprefix("cpython")
    origin = Origin(
        node=known.hostname,
        time=known.date,
        revision=known.commit_id,
        branch=known.commit_branch,
        committed=known.commit_date,
        cpu=KnownCpu.named(known.cpu_model_name) if known.cpu_model_name else None,
        environment=facts(python=f"{interpreter} {known.python_version.partition(' ')[0]}".strip()),
    )
    metric, scale = metric_for(_UNITS.get(known.unit, known.unit), "")
    if not (samples := [value * scale for run in runs for value in run.values]):
        return Entry(
            known.name, origin, None, metric, Status.SKIPPED, "it has only calibration runs"
        )
    return Entry(known.name, origin, fmean(samples), metric, samples=samples)
