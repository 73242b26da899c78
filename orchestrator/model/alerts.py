"""Changes in histories, and the alerts that group them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.investigations import Investigation
from benchfleet.orchestrator.model.results import Point, Series
from benchfleet.orchestrator.model.wording import joined, moment, quantity

REGRESSION, IMPROVEMENT, CPU = "regression", "improvement", "cpu"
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


@dataclass(frozen=True)
class Change(Series):
    alert: int
    kind: str
    size: float | None
    drift: bool
    undone: bool
    since: float
    until: float
    first: Point
    before: Point
    after: Point

    @property
    def changed_case(self) -> str | None:
        return None if self.kind == CPU else self.case

    @property
    def has_ratio(self) -> bool:
        """Whether its size is a ratio. A rise from zero has the size ∞, and a fall to zero −1."""
        return self.size is not None and -1 < self.size < math.inf

    @property
    def finite_size(self) -> float | None:
        return None if self.size == math.inf else self.size

    @property
    def size_in_words(self) -> str:
        """A percentage; or the two values, where one is at or near zero and that would mislead."""
        if self.size is None:
            return ""
        values = self.before.value, self.after.value
        if self.has_ratio and min(values) >= self.metric.floor:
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


@dataclass(frozen=True)
class Cause:
    kind: str  # code, feature, machine, environment, cpu, noise or unknown
    evidence: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.evidence}"


@dataclass(frozen=True)
class Alert:
    id: int
    kind: str
    decision: str | None
    notes: Sequence[Mapping[str, str]]
    notified: bool
    changes: Sequence[Change]  # Worst first. A withdrawn alert has none.
    cause: Cause | None = None  # It takes some reading, so it is worked out on request.
    investigation: Investigation | None = None

    @property
    def state(self) -> str:
        if not self.changes:
            return "withdrawn"
        restored = self.investigation and self.investigation.restored_by
        if self.decision != "dismissed" and (restored or all(own.undone for own in self.changes)):
            return "fixed" if self.kind == REGRESSION else "undone"
        return self.decision or "open"

    @property
    def kind_in_words(self) -> str:
        if self.kind == REGRESSION and not any(change.is_harmful for change in self.changes):
            return "change" if self.changes else self.kind
        return self.kind

    @property
    def needs_attention(self) -> bool:
        return self.kind != IMPROVEMENT and self.state == "open"

    @property
    def project(self) -> str | None:
        return self.changes[0].project if self.changes else None

    @property
    def cases(self) -> list[str]:
        return [] if self.kind == CPU else sorted({change.case for change in self.changes})

    @property
    def nodes(self) -> list[str]:
        return sorted({change.node for change in self.changes})

    @property
    def worst(self) -> Change | None:
        return self.changes[0] if self.changes else None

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

    @property
    def range(self) -> str:
        def name(point: Point) -> str:
            run = f"run {point.run} ({moment(point.measured_at)})"
            return short_revision(point.revision) or run

        return "..".join(map(name, self.ends or ()))

    @property
    def summary(self) -> str:
        if not (worst := self.worst):
            return "no longer found"
        if self.kind == CPU:
            return f"{worst.node} has another cpu"
        size = f"{worst.size_in_words}{' (a drift)' if worst.drift else ''}"
        counts = {"cases": len(self.cases), "nodes": len(self.nodes)}
        several = " on ".join(f"{count} {what}" for what, count in counts.items() if count > 1)
        among = self.changes[1:] and f"the worst of {several or len(self.changes)}"
        unknown = not worst.metric.has_direction and "and which direction is better is not known"
        return joined(f"{worst.title} {size} on {worst.node}", among, unknown, by=", ")

    @property
    def can_be_bisected(self) -> bool:
        """Whether its worst change lies between two revisions."""
        if not self.changes or self.kind == CPU:
            return False
        good, bad = self.changes[0].before.revision, self.changes[0].after.revision
        return bool(good and bad and good != bad)
