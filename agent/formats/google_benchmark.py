"""Google Benchmark's JSON. A case's value is the median of its repetitions' real time."""

import math
import re
from collections import defaultdict
from statistics import median
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from benchfleet.agent.formats.entry import Entry, KnownCpu, Moment, Origin, facts
from benchfleet.agent.formats.units import seconds_in
from benchfleet.agent.machine.model import CoreType, Cpu
from benchfleet.agent.measure.messages import Status
from benchfleet.kernels.case import format_bytes

_NOT_RESULTS = ("BigO", "RMS")
_OLD_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")  # Before run_type existed.
_NOT_COUNTERS = {
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "iterations",
}
_RATES = {"bytes_per_second": "bytes/s", "items_per_second": "elements/s"}
_REVISION_KEYS = ("revision", "commit", "commit_hash", "git_commit", "git_sha")
_UNSUPPORTED = re.compile(r"unsupported|not supported|^no \w+ (support|extension)", re.IGNORECASE)


class _Cache(BaseModel):
    type: str
    level: int
    size: int


class _Context(BaseModel):
    model_config = ConfigDict(extra="allow")
    date: Moment | None = None
    host_name: str | None = None
    num_cpus: int | None = None
    caches: list[_Cache] = []


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str
    run_name: str | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    threads: int | None = None
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    skipped: bool = False
    skip_message: str | None = None
    error_occurred: bool = False
    error_message: str | None = None

    def identity(self) -> tuple[str, str | None]:
        """Its case, and which aggregate it is."""
        if not self.run_type and (old := _OLD_AGGREGATE.fullmatch(self.name)):
            return old[1], old[2]
        return self.run_name or self.name, self.aggregate_name


class _File(BaseModel):
    context: _Context = _Context()
    benchmarks: list[_Row]


def recognises(document: Any) -> bool:
    return (
        isinstance(document, dict) and "benchmarks" in document and "machine_info" not in document
    )


def read(document: Any, clock: str = "real_time") -> list[Entry]:
    file = _File.model_validate(document)
    cases: dict[str, dict[str | None, list[_Row]]] = defaultdict(lambda: defaultdict(list))
    for row in file.benchmarks:
        case, aggregate = row.identity()
        if aggregate not in _NOT_RESULTS:
            cases[case][aggregate].append(row)
    origin = _origin(file.context)
    return [_entry(case, rows, origin, clock) for case, rows in cases.items()]


def _entry(
    case: str, by_aggregate: dict[str | None, list[_Row]], origin: Origin, clock: str
) -> Entry:
    rows = by_aggregate[None] or by_aggregate["median"] or by_aggregate["mean"]
    for row in rows:
        if row.skipped or row.error_occurred:
            reason = row.skip_message or row.error_message or ""
            # Before skipping existed, a missing instruction set was reported as an error.
            skipped = row.skipped or _UNSUPPORTED.search(reason)
            return Entry(
                case, origin, status=Status.SKIPPED if skipped else Status.FAILED, reason=reason
            )
    readings = ((getattr(it, clock), seconds_in(it.time_unit) or 1) for it in rows)
    times = [reading * unit for reading, unit in readings if reading is not None]
    if not times or not all(0 <= time < math.inf for time in times):
        return Entry(
            case, origin, status=Status.FAILED, reason=f"its {clock} is missing or not a time"
        )
    values = defaultdict(list)
    for row in rows:
        for name, value in (row.model_extra or {}).items():
            if name not in _NOT_COUNTERS and type(value) in (int, float) and abs(value) < 1e300:
                values[name].append(value)
    counters = {name: float(median(each)) for name, each in values.items()}
    rates = {unit: counters.pop(name) for name, unit in _RATES.items() if name in counters}
    samples = times if by_aggregate[None] else ()
    return Entry(
        case, origin, median(times), samples=samples, rates=rates, counters=counters or None
    )


def _origin(context: _Context) -> Origin:
    extra = context.model_extra or {}
    known = ("library_version", "library_build_type", "cpu_scaling_enabled", "compiler", "os")
    return Origin(
        node=context.host_name,
        time=context.date,
        revision=next((str(extra[key]) for key in _REVISION_KEYS if extra.get(key)), None),
        branch=str(extra["branch"]) if extra.get("branch") else None,
        cpu=_cpu(context),
        environment=facts(**{name: extra.get(name) for name in known}),
    )


def _cpu(context: _Context) -> KnownCpu | None:
    """The file names no model, but its caches tell one kind of processor from another."""
    caches = [
        f"L{it.level} {format_bytes(it.size)}" for it in context.caches if it.type != "Instruction"
    ]
    if not caches:
        return None
    name = f"{context.num_cpus} CPUs with {', '.join(caches)}"
    return KnownCpu(Cpu("unknown", name, (CoreType(name, None),), ()).key, "unknown", name)
