"""criterion.rs's output folder. What it prints is read in rust.py."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Duration, Entry, Items, Origin
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.records import Record, with_namesakes_apart
from benchfleet.agent.formats.text import lines_of
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.metrics import TIME

_THROUGHPUTS = {"Bytes": "bytes/s", "BytesDecimal": "bytes/s", "Elements": "elements/s"}
# A longer pause between two benchmarks parts two runs. It leaves time for a build or a set-up.
_LONGEST_PAUSE = timedelta(hours=1)
_WITH_WARM_UP = 3  # A slow benchmark takes at most so many times as long as its samples.

_Calls = Annotated[float, Field(ge=1, le=1e30)]


class Benchmark(BaseModel):
    full_id: str
    throughput: dict[str, object] | None = None


class Sample(BaseModel):
    iters: Annotated[Items[_Calls], Field(min_length=1)]
    times: Items[Duration]  # For so many iterations. Only raw.csv tells if they are not in ns.


class _RawRow(BaseModel):
    sample_measured_value: Duration
    unit: str
    iteration_count: _Calls


class _Result(NamedTuple):
    written: datetime
    seconds: float  # That its samples took, if they are times.
    folder: Path
    entry: Entry


def benchmark_folders(root: Path) -> list[Path]:
    """Return the folders of the last run, named `new`. `base` and named baselines are older."""
    return sorted(path.parent for path in root.rglob("sample.json") if path.parent.name == "new")


def files_beside(root: Path) -> list[Path]:
    """Return the files that may be read, beside each result's description and samples."""
    return [*(folder / "raw.csv" for folder in benchmark_folders(root)), *_lacking_samples(root)]


def _lacking_samples(root: Path) -> list[Path]:
    """Return a description of each benchmark that has only baselines, or was stopped."""
    described = {path.parent.parent: path for path in sorted(root.rglob("benchmark.json"))}
    return [path for top, path in described.items() if not (top / "new/sample.json").exists()]


def read_folder(root: Path) -> Iterator[Record]:
    """Yield the results of the last run. The folder also keeps those that this run left out."""
    results = [_result(folder, root) for folder in benchmark_folders(root)]
    began = _start_of_last_run(results)
    records = with_namesakes_apart(Record.of(result.entry) for result in results)
    for result, record in zip(results, records, strict=True):
        if result.written >= began:
            yield record
        else:
            why = (
                f"it is from an earlier run, on {result.written:%Y-%m-%d at %H:%M} UTC "
                f"(to import it all the same, name its folder, {result.folder.parent})"
            )
            yield Record(record.place, (), why, result.entry.case)
    for path in _lacking_samples(root):
        yield Record(str(path.parent.relative_to(root)), why_not="there is no new/sample.json")


def _start_of_last_run(results: Iterable[_Result]) -> datetime:
    began, allowed = datetime.max.replace(tzinfo=UTC), float("inf")
    for result in sorted(results, key=lambda result: result.written, reverse=True):
        if (began - result.written).total_seconds() > allowed:
            break
        began = result.written
        allowed = _LONGEST_PAUSE.total_seconds() + _WITH_WARM_UP * result.seconds
    return began


def _result(folder: Path, root: Path) -> _Result:
    with explained(place := folder.relative_to(root)):
        benchmark = Benchmark.model_validate(json.loads((folder / "benchmark.json").read_bytes()))
        sample = Sample.model_validate(json.loads((folder / "sample.json").read_bytes()))
        written = datetime.fromtimestamp((folder / "sample.json").stat().st_mtime, UTC)
        entry = read_benchmark(benchmark, sample, written)
        raw = _raw_rows(folder / "raw.csv")
        if not raw or raw[0].unit == "ns":
            return _Result(written, sum(sample.times) * 1e-9, place, entry)
        if [row.iteration_count for row in raw] != sample.iters:
            raise BadInput("raw.csv, which gives the unit, is of another run than sample.json")
        return _Result(written, 0, place, _in_raw_unit(entry, raw))


def _raw_rows(path: Path) -> list[_RawRow]:
    """Return nothing for the first versions, which had no other measurement than time."""
    rows = csv.DictReader(lines_of(path) if path.is_file() else ())
    has_unit = "unit" in (rows.fieldnames or ())
    return TypeAdapter(Items[_RawRow]).validate_python(list(rows)) if has_unit else []


def _in_raw_unit(entry: Entry, raw: list[_RawRow]) -> Entry:
    """Return the result of a custom measurement, whose values raw.csv may have scaled."""
    metric, scale = metric_for(raw[0].unit, "")
    samples = [row.sample_measured_value / row.iteration_count * scale for row in raw]
    statistic = entry.statistic if metric == TIME else None
    value = median(samples)
    return replace(
        entry, value=value, metric=metric, samples=samples, rates={}, statistic=statistic
    )


def read_benchmark(benchmark: Benchmark, sample: Sample, written: datetime) -> Entry:
    if len(sample.iters) != len(sample.times):
        raise BadInput('"iters" and "times" differ in length')
    samples = [time / count * 1e-9 for time, count in zip(sample.times, sample.iters, strict=True)]
    value = median(samples)
    rates = {unit: work / value for unit, work in work_of(benchmark.throughput).items() if value}
    origin = Origin(time=written)
    return Entry(benchmark.full_id, origin, value, samples=samples, rates=rates, statistic="median")


def work_of(throughput: Mapping[str, object] | None) -> dict[str, int]:
    """Return what one call does, by the unit of its rate."""
    return {
        _THROUGHPUTS[kind]: amount
        for kind, amount in (throughput or {}).items()
        if kind in _THROUGHPUTS and isinstance(amount, int) and abs(amount) < 1 << 64
    }
