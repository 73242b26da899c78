"""How each of a project's cases has fared lately."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.alerts import Change
from benchfleet.orchestrator.model.results import Point, Result
from benchfleet.orchestrator.model.wording import moment

_NOTABLE = 0.02  # The least change that counts, for a metric without a threshold of its own.
_OUTAGE_WORDS = {Status.WRONG: "gave a wrong answer", Status.TIMEOUT: "timed out"}


@dataclass(frozen=True)
class Outage:
    """The results without a value at the end of a history."""

    latest: Result
    count: int
    first_revision: str | None
    first_measured_at: datetime

    def __str__(self) -> str:
        """Say it without the reason, which may quote output that is not for the public."""
        what = _OUTAGE_WORDS.get(self.latest.status, self.latest.status)
        first = short_revision(self.first_revision) or moment(self.first_measured_at)
        if self.count == 1:
            return f"{what} at {first}"
        return f"{what}: no value in the last {self.count:,} results, since {first}"


class Movement(StrEnum):
    STEADY = "steady"
    BETTER = "better"
    WORSE = "worse"
    CHANGED = "changed"  # The metric's direction is not known.


@dataclass(frozen=True)
class Trend:
    """The latest results of one series, and how far they have moved."""

    latest: Result  # It names the series too.
    points: Sequence[Point]  # In the history's order. A case that has always failed has none.
    levels: tuple[float, float] | None  # At their start and at their end.
    steps: Mapping[int, Change]  # By the id of the first result after each; earlier ones too.
    alerted: Sequence[Change]  # The steps that still stand, and whose alerts are open.
    outage: Outage | None
    is_stale: bool  # The node has long gone on without it.
    variant: str  # What tells it from the case's other series on the node, if there are any.

    @property
    def change(self) -> float | None:
        """The change as a share of the first level. From zero, it is infinite."""
        if not self.levels:
            return None
        old, new = self.levels
        if old == new:
            return 0
        return (new - old) / abs(old) if old else math.copysign(math.inf, new)

    @property
    def is_below_least_change(self) -> bool:
        """Whether it looks large, but is too small in absolute terms to mean anything."""
        old, new = self.levels or (0, 0)
        is_small = abs(new - old) < self.latest.metric.least_change
        return is_small and abs(self.change or 0) >= _NOTABLE

    @property
    def movement(self) -> Movement:
        metric, change = self.latest.metric, self.change or 0
        if abs(change) < metric.threshold_or(_NOTABLE) or self.is_below_least_change:
            return Movement.STEADY
        if not metric.has_direction:
            return Movement.CHANGED
        return Movement.WORSE if metric.harm(change) > 0 else Movement.BETTER

    @property
    def last_result(self) -> Result:
        """The latest result, or the case's failure, which may lie in another series."""
        return self.outage.latest if self.outage else self.latest

    @property
    def is_broken(self) -> bool:
        return self.outage is not None and self.outage.latest.status.broken

    @property
    def needs_attention(self) -> bool:
        return self.is_broken or self.movement == Movement.WORSE or bool(self.alerted)


Grids = Mapping[tuple[str, str], Sequence[Trend]]  # A project's trends, by node and metric.
