"""Changes in histories, and the alerts that group them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.investigations import Investigation
from benchfleet.orchestrator.model.public import (
    Public,
    derived,
    derived_as,
    internal,
)
from benchfleet.orchestrator.model.results import Point, Series
from benchfleet.orchestrator.model.wording import joined, moment, quantity

REGRESSION, IMPROVEMENT = "regression", "improvement"
CPU, CLOCK = OF_MACHINES = ("cpu", "clock")  # These hang on a series, and are of none of its cases.
Decision = Literal["open", "acknowledged", "dismissed"]


@dataclass(frozen=True)
class DetectedChange:
    """A change as detection finds it. The fields are those of the table `changes`."""

    series_id: int
    kind: str
    result_id: int  # The first after it.
    before_id: int  # The last that is surely before it, and the first that is surely after.
    after_id: int
    since: float
    until: float
    size: float | None = None
    drift: bool = False
    undone: bool = False
    in_cycles: bool = False  # It was found in those, and its size is theirs.


@dataclass(frozen=True)
class StoredChange:
    """As much of a stored change as it takes to know it again."""

    id: int
    series_id: int
    kind: str
    before_id: int
    after_id: int
    size: float | None
    decision: str | None  # Of its alert.
    paired: bool = False  # Pairs have shown it, so no noise in the history moves or withdraws it.


@dataclass(frozen=True, kw_only=True)
class Change(Series):
    case: Annotated[str, internal("")]  # The JSON has none for a change of a machine.
    alert: int
    kind: str
    drift: bool
    undone: bool
    in_cycles: bool = False
    size: Annotated[float | None, internal(None)]
    since: Annotated[float, internal(0)]
    until: Annotated[float, internal(0)]
    first: Annotated[Point, internal(None)]
    before: Annotated[Point, internal(None)]
    after: Annotated[Point, internal(None)]

    @derived_as("case")
    def changed_case(self) -> str | None:
        return None if self.kind in OF_MACHINES else self.case

    @derived
    def revision(self) -> str | None:
        """That of its first result, as are `run` and `time`."""
        return self.first.revision

    @derived
    def run(self) -> int:
        return self.first.run

    @derived
    def time(self) -> datetime:
        return self.first.measured_at

    @derived
    def good(self) -> str | None:
        """The last revision that is surely before it."""
        return self.before.revision

    @derived
    def bad(self) -> str | None:
        """The first revision that is surely after it."""
        return self.after.revision

    @property
    def has_ratio(self) -> bool:
        """Whether its size is a ratio. A rise from zero has the size ∞, and a fall to zero −1."""
        return self.size is not None and -1 < self.size < math.inf

    @derived_as("change")
    def finite_size(self) -> float | None:
        return None if self.size == math.inf else self.size

    @derived
    def size_in_words(self) -> str:
        """A percentage; or the two values, where one is at or near zero and that would mislead."""
        if self.size is None:
            return ""
        values = self.before.value, self.after.value
        if self.has_ratio and (self.kind == CLOCK or min(values) >= self.metric.floor):
            return f"{self.size:+.1%}"
        return " → ".join(quantity(value, self.metric.unit) for value in values)

    @property
    def is_harmful(self) -> bool:
        """Whether it is surely for the worse. With no direction, any change is a REGRESSION."""
        return self.kind == REGRESSION and self.metric.has_direction


class Ends(NamedTuple):
    before: Point
    after: Point


@dataclass(frozen=True)
class TimelinePoint:
    """A point of a history, with all that a reader wants to see of it."""

    series: Series
    point: Point
    environment_change: str | None
    commit_page: str | None
    step: Change | None
    column: int  # Its place on an axis of revisions that it shares with other series.

    def in_cycles(self) -> "TimelinePoint":
        metric = replace(self.series.metric, unit="cycles")
        point = self.point._replace(value=self.point.cycles or 0, spread=None)
        return replace(self, series=replace(self.series, metric=metric), point=point)


@dataclass(frozen=True)
class Cause:
    kind: str  # code, feature, machine, environment, cpu, noise or unknown
    evidence: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.evidence}"


@dataclass(frozen=True)
class Alert(Public):
    id: int
    kind: str
    decision: Annotated[str | None, internal(None)]
    notes: Sequence[Mapping[str, str]]
    notified: Annotated[bool, internal(False)]
    changes: Annotated[Sequence[Change], internal(())]  # Worst first. A withdrawn alert has none.
    # It takes some reading, so it is worked out on request.
    cause: Annotated[Cause | None, internal()] = None
    investigation: Investigation | None = None

    @derived
    def state(self) -> str:
        if not self.changes:
            return "withdrawn"
        is_restored = self.investigation and self.investigation.restored_by
        is_undone = all(change.undone for change in self.changes)
        if self.decision != "dismissed" and (is_restored or is_undone):
            return "fixed" if self.kind == REGRESSION else "undone"
        return self.decision or "open"

    @derived
    def kind_in_words(self) -> str:
        if self.kind == REGRESSION and not any(change.is_harmful for change in self.changes):
            return "change" if self.changes else self.kind
        return self.kind

    @property
    def needs_attention(self) -> bool:
        is_faster = self.kind == CLOCK and (self.change or 0) > 0
        return self.kind != IMPROVEMENT and not is_faster and self.state == "open"

    @property
    def worst(self) -> Change | None:
        return self.changes[0] if self.changes else None

    @derived
    def project(self) -> str | None:
        """That of its worst change, as are `time`, `change` and the metric."""
        return self.worst.project if self.worst else None

    @derived
    def time(self) -> datetime | None:
        return self.worst.time if self.worst else None

    @derived
    def change(self) -> float | None:
        return self.worst.finite_size if self.worst else None

    @derived
    def metric(self) -> str | None:
        return self.worst.metric.short_name if self.worst else None

    @derived
    def metric_source(self) -> str | None:
        return self.worst.metric.source if self.worst else None

    @derived
    def cases(self) -> list[str]:
        return sorted({change.case for change in self.changes if self.kind not in OF_MACHINES})

    @derived
    def nodes(self) -> list[str]:
        return sorted({change.node for change in self.changes})

    @derived_as("cause")
    def cause_kind(self) -> str | None:
        return self.cause.kind if self.cause else None

    @derived
    def evidence(self) -> str | None:
        return self.cause.evidence if self.cause else None

    @property
    def ends(self) -> Ends | None:
        """The range that all its changes agree on; if they have moved apart, the worst one's."""
        if not self.worst:
            return None
        opening = max(self.changes, key=lambda change: change.since)
        closing = min(self.changes, key=lambda change: change.until)
        if opening.since < closing.until:
            return Ends(opening.before, closing.after)
        return Ends(self.worst.before, self.worst.after)

    @derived
    def good(self) -> str | None:
        return ends.before.revision if (ends := self.ends) else None

    @derived
    def bad(self) -> str | None:
        return ends.after.revision if (ends := self.ends) else None

    @derived
    def range(self) -> str:
        def name(point: Point) -> str:
            run = f"run {point.run} ({moment(point.measured_at)})"
            return short_revision(point.revision) or run

        return "..".join(map(name, self.ends or ()))

    @derived
    def summary(self) -> str:
        if not (worst := self.worst):
            return "no longer found"
        if self.kind == CPU:
            return f"{worst.node} has another cpu"
        size = f"{worst.size_in_words}{' in cycles' * worst.in_cycles}{' (a drift)' * worst.drift}"
        if self.kind == CLOCK:
            return f"the clock of {worst.node} changed by {size}"
        counts = {"cases": len(self.cases), "nodes": len(self.nodes)}
        several = " on ".join(f"{count} {what}" for what, count in counts.items() if count > 1)
        among = self.changes[1:] and f"the worst of {several or len(self.changes)}"
        unknown = not worst.metric.has_direction and "and which direction is better is not known"
        return joined(f"{worst.title} {size} on {worst.node}", among, unknown, by=", ")

    @property
    def can_be_bisected(self) -> bool:
        """Whether its worst change lies between two revisions."""
        if not self.worst or self.kind in OF_MACHINES:
            return False
        return bool(self.worst.good and self.worst.bad and self.worst.good != self.worst.bad)


@dataclass(frozen=True)
class AlertWithChanges(Alert):
    changes: Sequence[Change]


@dataclass(frozen=True)
class RankedAlerts:
    alerts: Sequence[Alert]  # The worst first, each with its cause.
    others: int  # The number of those that were not asked for.


@dataclass(frozen=True)
class Detected:
    """What a search of some histories found."""

    changes: Sequence[Change]
    remarks: Sequence[str]


@dataclass(frozen=True)
class DeletedRuns:
    results: Mapping[int, int]  # For each run, the number of its results.
    withdrawn_alerts: Sequence[int]
