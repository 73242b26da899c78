"""Series, their results and their histories."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import Metric
from benchfleet.agent.setups import LevelUsed
from benchfleet.orchestrator.model.problems import Error
from benchfleet.orchestrator.model.public import (
    ON_REQUEST,
    MetricByName,
    OfMetric,
    Public,
    SortedNames,
    derived,
    internal,
    named,
)
from benchfleet.orchestrator.model.wording import joined

POSITION, TIME = "position", "time"  # The axes on which a change can lie.


@dataclass(frozen=True)
class Series(OfMetric):
    """One metric of one case, on one node, cpu and device, and by one statistic."""

    case: str
    suite: str
    node: str
    cpu: str | None
    cpu_name: str | None
    arch: str | None
    project: str
    params: Mapping[str, Any]
    device: str | None  # Its name, unless it is the CPU alone.
    device_key: str | None
    metric: MetricByName
    series: Annotated[int, internal(0)]
    statistic: str | None = field(default=None, kw_only=True)  # Of a time, if it is on record.

    @property
    def title(self) -> str:
        return case_title(self.case, self.metric)


def case_title(case: str, metric: Metric) -> str:
    """Return a case's name for people, with its metric unless that is its first."""
    return case if metric.is_first else f"{case} ({metric.name})"


def severity(change: float | None) -> float:
    """Return a relative change's size, on a scale where a halving and a doubling are equal."""
    return abs(math.log1p(max(change or 0, -1 + 1e-12)))


@dataclass(frozen=True)
class Limit:
    """The most that a machine's bandwidth or arithmetic allows a case."""

    rate: float
    unit: str
    source: str  # "f32 peak", or "bandwidth at 16KiB"
    share: float  # That the result reaches.


@dataclass(frozen=True, kw_only=True)
class Result(Series):
    id: int
    run: int
    revision: str | None
    position: int | None  # Of its revision, in commit order.
    measured_at: datetime
    status: Status
    reason: str | None
    value: float | None
    spread: float | None  # Between rounds, as a share of the value.
    threads: int | None
    warning: Annotated[str | None, named("doubt")]  # Why its value is doubtful.
    in_history: bool
    environment: Annotated[int | None, internal(None)]
    counters: Mapping[str, float] | None
    rounds: int  # Independent processes behind the value.
    rates: Mapping[str, float]
    dirty: bool = False  # It is of a working tree that differed from its revision.
    round_values: Annotated[Sequence[float], internal()] = ()
    # The version of the built-in kernels, if that is on record.
    kernels: Annotated[str | None, internal()] = None
    limit: Limit | None = None  # This is added for display, as are those from `features` on.
    low: float | None = None  # Another run gives a value from `low` to `high` nine times in ten.
    high: float | None = None
    clock_hz: float | None = None  # Of its core, while it was timed.
    estimated_cycles: float | None = None  # Of a call: its time by that clock.
    features: SortedNames = frozenset()
    toolchain: Mapping[str, str] = field(default_factory=dict)
    isa: LevelUsed | None = None
    facts: Annotated[Mapping[str, str] | None, named("environment"), ON_REQUEST] = None
    samples: Annotated[list[list[float]] | None, ON_REQUEST] = None  # Those of each round.

    @property
    def margin(self) -> float | None:
        """The further end of the interval, as a share of the value."""
        return self.high / self.value - 1 if self.high and self.value else None


class Point(NamedTuple):
    """A result in a history. It is a tuple because detection reads millions."""

    series: int
    result: int
    run: int
    value: float
    spread: float | None
    warning: str | None
    environment: int | None
    revision: str | None
    position: int | None
    measured_at: datetime
    when: datetime  # The same for one revision, or one run, on every node.
    cycles: float | None = None


class Span(NamedTuple):
    """Where a change lies: after `since`, and at or before `until`."""

    axis: str  # POSITION or TIME
    since: float
    until: float

    @classmethod
    def between(cls, before: Point, after: Point) -> "Span":
        if before.position is not None and after.position is not None:
            span = cls(POSITION, before.position, after.position)
        else:
            span = cls(TIME, before.when.timestamp(), after.when.timestamp())
        if span.since < span.until:
            return span
        # A change within one revision's results lies in time, not among the revisions.
        return cls(TIME, *sorted(point.measured_at.timestamp() for point in (before, after)))


@dataclass(frozen=True)
class History:
    points: list[Point] = field(default_factory=list)  # As `in_order` puts them.
    floor: float = 0  # Its metric's.

    @property
    def values(self) -> list[float]:
        """The points' values, as they count in a ratio."""
        return [max(point.value, self.floor) for point in self.points]

    def calm(self) -> "History":
        """Return the points that were not unusually disturbed."""
        calm = [point for point in self.points if not point.warning]
        # On a node that is always noisy, that is normal.
        return History(calm, self.floor) if 2 * len(calm) > len(self.points) else self

    def trusted(self) -> "History":
        """Return the points that statistics of ratios can use: calm, and positive."""
        points = self.calm().points
        return History([point for point in points if self.floor or point.value > 0], self.floor)


@dataclass(frozen=True)
class ListedCase:
    case: str
    suite: str
    params: Mapping[str, Any]


@dataclass(frozen=True)
class CaseList:
    cases: Sequence[ListedCase]
    skipped: Mapping[str, str | None] = field(default_factory=dict)  # With the reason for each.
    error: BenchfleetError | None = None  # Why a part could not be listed.


@dataclass(frozen=True)
class CacheLevel:
    name: str  # "L1", "L2", "L3" or "memory"
    size: int | None  # As the OS reports it.
    end: int | None  # The largest size measured that still runs at its speed, if a step follows.
    bandwidth: float


@dataclass(frozen=True)
class Headline:
    """One of a few figures that say most about a machine."""

    name: str
    node: str
    rates: Mapping[str, float]
    limit: Limit | None
    warning: Annotated[str | None, named("doubt")] = None  # Why its result is doubtful.
    clock_hz: float | None = None
    threads: int | None = None


@dataclass(frozen=True)
class ReadCurve:
    """The levels that show in the read bandwidth of one type of a node's cores."""

    node: str
    core: str
    levels: Sequence[CacheLevel]


@dataclass(frozen=True)
class ResultSet:
    """Results, with what follows from them about each machine."""

    rows: Annotated[list[Result], named("results")]
    read_curves: Sequence[ReadCurve]
    headlines: Sequence[Headline]
    # Each pattern that takes in no stored case → what may be meant.
    unmatched: Mapping[str, str | None] = field(default_factory=dict)
    has_other_metrics: bool = False  # None was found, but some would be with every metric.


@dataclass(frozen=True)
class RunOutcome:
    results: ResultSet
    other_metrics: Sequence[str]  # Those that were stored too, and are not among the results.
    error: Error | None  # What makes the runs a failure.


@dataclass(frozen=True)
class Imported(Public):
    run: int | None  # The earlier one, for the very same file; None if another had it all.
    results: int = 0
    known: Annotated[int, internal()] = 0  # Results that it had, and that were left out.
    outside_history: Annotated[int, internal()] = 0  # Those of a dirty tree or a side branch.
    series: Annotated[Sequence[int], internal()] = ()
    # Stored results that were replaced, or moved into or out of history.
    corrected: Annotated[int, internal()] = 0
    # Series that got results of another toolchain or program.
    separated: Annotated[int, internal()] = 0
    remarks: Annotated[Sequence[str], internal()] = ()
    file: str = ""
    failed: int = 0  # Of the file's results, those that are broken.
    skipped: Annotated[int, internal()] = 0
    redirected: Annotated[int, internal()] = 0  # Stored metrics that got another direction.
    undirected: Annotated[int, internal()] = 0  # Its metrics that still have none.

    @derived
    def note(self) -> str | None:
        counts = {
            "failed": self.failed,
            "were skipped": self.skipped,
            "were stored already": self.known,
            "stored results were corrected": self.corrected,
            "feed no history: a dirty tree or a side branch": self.outside_history,
            "cases go under a name such as CASE/python=3.13, as two are in use": self.separated,
            "stored metrics got a new direction": self.redirected,
            "metrics have no direction: give it with --better": self.undirected,
        }
        notes = (f"{count} {what}" for what, count in counts.items() if count)
        nothing = not (self.results or self.corrected or self.redirected) and "nothing new"
        return joined(nothing, *notes, *self.remarks) or None

    @property
    def summary(self) -> str:
        return f"{self.results:,} results, in run {self.run}" if self.run else "nothing new"
