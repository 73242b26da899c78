"""Google Benchmark's JSON. A case's value is the median of its repetitions' real time."""

import math
import re
from collections import Counter, defaultdict
from statistics import median
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, Items, KnownCpu, Origin, facts
from benchfleet.agent.formats.records import Record, drop_odd_counters
from benchfleet.agent.formats.spelling import Dates, Spelling
from benchfleet.agent.formats.units import seconds_in
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import told_apart
from benchfleet.kernels.case import format_bytes

_NOT_RESULTS = ("BigO", "RMS")
_OLD_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")  # Before run_type existed.
_NOT_COUNTERS = ("repetitions", "iterations")
_RATES = {"bytes_per_second": "bytes/s", "items_per_second": "elements/s"}
_REVISION_KEYS = ("revision", "commit", "commit_hash", "git_commit", "git_sha")
_UNSUPPORTED = re.compile(r"unsupported|not supported|^no \w+ (support|extension)", re.IGNORECASE)


class _Cache(BaseModel):
    type: str
    level: int
    size: int


class _Context(BaseModel):
    model_config = ConfigDict(extra="allow")
    date: str | int | float | None = None  # Some Windows builds write it in the locale's form.
    executable: str | None = None
    host_name: str | None = None
    num_cpus: int | None = None
    caches: Items[_Cache] = []


class _Row(BaseModel):
    model_config = ConfigDict(extra="allow")
    name: str
    run_name: str | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    family_index: int | None = None  # These two came with version 1.5.4.
    per_family_instance_index: int | None = None
    repetition_index: int | None = None
    threads: int | None = None
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] | None = None
    skipped: bool = False
    skip_message: str | None = None
    error_occurred: bool = False
    error_message: str | None = None

    def identity(self) -> tuple[str, str | None]:
        """Return the row's case, and which aggregate it is, if any."""
        if not self.run_type and (old := _OLD_AGGREGATE.fullmatch(self.name)):
            return old[1], old[2]
        return self.run_name or self.name, self.aggregate_name


class _File(BaseModel):
    context: _Context = _Context()
    benchmarks: Items[_Row]


def recognises(document: Any) -> bool:
    keys = document if isinstance(document, dict) else {}
    return "benchmarks" in keys and "machine_info" not in keys


def read(document: Any, spelling: Spelling) -> list[Record]:
    file = _File.model_validate(document)
    entries = _entries(file.benchmarks, _origin(file.context, spelling), "real_time")
    fits = (row for row in file.benchmarks if row.identity()[1] in _NOT_RESULTS)
    why = "it is a fit to the other rows"
    return [*map(Record.of, entries), *(Record(f'"{row.name[:100]}"', (), why) for row in fits)]


def read_timings(document: Any, clock: str) -> list[Entry]:
    """Return the results by "real_time" or "cpu_time", without their origin."""
    entries = _entries(_File.model_validate(document).benchmarks, Origin(), clock)
    for entry in entries:
        drop_odd_counters(entry)
    return entries


def _entries(rows: list[_Row], origin: Origin, clock: str) -> list[Entry]:
    """Group rows by benchmark. Two benchmarks can have one name, as in two namespaces."""
    groups: dict[tuple[str, int, int], dict[str | None, list[_Row]]] = {}
    restarts = Counter[str]()
    for row in rows:
        case, aggregate = row.identity()
        if aggregate in _NOT_RESULTS:
            continue
        # Without the indexes, a benchmark begins wherever the repetitions start again.
        if aggregate is None and row.repetition_index == 0:
            restarts[case] += 1
        family = restarts[case] if row.family_index is None else row.family_index
        key = case, family, row.per_family_instance_index or 0
        groups.setdefault(key, defaultdict(list))[aggregate].append(row)
    keys = sorted(groups)  # Random interleaving can report namesakes in any order.
    names = dict(zip(keys, told_apart([case for case, _, _ in keys]), strict=True))
    return [_entry(names[key], rows, origin, clock) for key, rows in groups.items()]


def _entry(
    case: str, by_aggregate: dict[str | None, list[_Row]], origin: Origin, clock: str
) -> Entry:
    rows = by_aggregate[None] or by_aggregate["median"] or by_aggregate["mean"]
    # An error in any repetition counts, and before a skip in another.
    for row in sorted(rows, key=lambda row: row.skipped):
        if row.skipped or row.error_occurred:
            reason = row.skip_message or row.error_message or ""
            # Before skipping existed, a missing instruction set was reported as an error.
            status = Status.SKIPPED if row.skipped or _UNSUPPORTED.search(reason) else Status.FAILED
            return Entry(case, origin, status=status, reason=reason)
    if any(row.time_unit is None for row in rows):
        raise BadInput(f'"{case}" has no time_unit')
    readings = ((getattr(row, clock), seconds_in(str(row.time_unit)) or 1) for row in rows)
    times = [math.nan if reading is None else reading * unit for reading, unit in readings]
    if not times or not all(0 <= time < math.inf for time in times):
        reason = f"its {clock} is missing or not a time"
        return Entry(case, origin, status=Status.FAILED, reason=reason)
    values = defaultdict(list)
    for row in rows:
        for name, value in (row.model_extra or {}).items():
            if name not in _NOT_COUNTERS and type(value) in (int, float):
                values[name].append(value)
    counters = {name: _median_or_nan(each) for name, each in values.items()}
    finite = (name for name in _RATES if math.isfinite(counters.get(name, math.nan)))
    rates = {_RATES[name]: counters.pop(name) for name in finite}
    value, samples = median(times), times if by_aggregate[None] else ()
    entry = Entry(case, origin, value, samples=samples, rates=rates, counters=counters or None)
    entry.statistic = "mean" if rows is by_aggregate["mean"] else "median"
    return entry


def _median_or_nan(values: list[float]) -> float:
    return float(median([value for value in values if math.isfinite(value)] or [math.nan]))


def _origin(context: _Context, spelling: Spelling) -> Origin:
    extra = context.model_extra or {}
    known = ("library_version", "library_build_type", "cpu_scaling_enabled", "compiler", "os")
    program = re.split(r"[/\\]", context.executable or "")[-1]
    return Origin(
        node=context.host_name,
        time=Dates.read_one(str(context.date), spelling) if context.date else None,
        revision=next((str(extra[key]) for key in _REVISION_KEYS if extra.get(key)), None),
        branch=str(extra["branch"]) if extra.get("branch") else None,
        cpu=_cpu(context),
        environment=facts(program=program, **{name: extra.get(name) for name in known}),
    )


def _cpu(context: _Context) -> KnownCpu | None:
    """Identify the cpu by its caches, since the file names no model."""
    caches = [cache for cache in context.caches if cache.type != "Instruction"]
    if not caches:
        return None
    sizes = ", ".join(f"L{cache.level} {format_bytes(cache.size)}" for cache in caches)
    return KnownCpu.named(f"{context.num_cpus} CPUs with {sizes}")
