"""What every metric says about itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import Literal

# A case's first metric is what its benchmark reports by itself, and is named after its unit.
FIRST_NAMES = ("time", "throughput", "size", "value")
# Where a metric's values come from. It ends the metric's name, so two sources never share a series.
VALGRIND, HARDWARE, QEMU, COUNTER = SOURCES = ("Valgrind", "hardware", "qemu", "counter")
LOWER, HIGHER = "lower", "higher"  # Which values are better.
# The direction of a metric for which neither its file, its unit nor a setting gives one.
UNKNOWN = "unknown"


def _p99(samples: Sequence[float]) -> float:
    """Return the fastest of the slowest 1%, so that a stall in one call of a hundred shows."""
    return sorted(samples)[len(samples) * 99 // 100]


_SUMMARIES = {"least": min, "median": median, "mean": fmean, "p99": _p99}


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    better: str = LOWER  # Or HIGHER, or UNKNOWN. Only the methods below interpret it.
    summary: Literal["least", "median", "mean", "p99"] = "median"
    threshold: float | None = None  # The least relative change, if not the one for times.
    least_change: float = 0  # A smaller absolute change never counts. It is in the metric's unit.
    steady: bool = False  # It barely differs between processes, so few of them suffice.

    @property
    def is_first(self) -> bool:
        return self.name in FIRST_NAMES

    @property
    def source(self) -> str | None:
        _, comma, last = self.name.rpartition(", ")
        return last if comma and last in SOURCES else None

    @property
    def short_name(self) -> str:
        """The name without the source, which is what users ask for."""
        return self.name.rpartition(", ")[0] if self.source else self.name

    def taken_from(self, source: str) -> "Metric":
        return replace(self, name=f"{self.name}, {source}")

    def is_named(self, name: str) -> bool:
        return name in (self.name, self.short_name)

    @property
    def has_direction(self) -> bool:
        """Whether it is known which values are better."""
        return self.better != UNKNOWN

    def merit(self, value: float) -> float:
        """Return a positive value or ratio, inverted if needed so that higher is better."""
        return 1 / value if self.better == LOWER else value

    def cost(self, value: float) -> float:
        """Return a positive value or ratio, inverted if needed so that lower is better."""
        return 1 / value if self.better == HIGHER else value

    def harm(self, change: float) -> float:
        """Return a change, positive if it is for the worse. With no direction, either way is."""
        if not self.has_direction:
            return abs(change)
        return change if self.better == LOWER else -change

    def harms(self, low: float, high: float) -> tuple[float, float]:
        """Return the least and the most harm of any change in an interval."""
        ends = [low, high, 0] if low < 0 < high else [low, high]
        return min(map(self.harm, ends)), max(map(self.harm, ends))

    @property
    def direction(self) -> str:
        """The direction in words, as for a chart's axis."""
        return f"{self.better} is better" if self.has_direction else "direction not known"

    def summarise(self, samples: Sequence[float]) -> float:
        """Return the value by which a process with these samples counts."""
        return float(_SUMMARIES[self.summary](samples))  # type: ignore[operator]

    @property
    def floor(self) -> float:
        """In a ratio, a smaller value counts as this, so that zero can be compared too."""
        return self.least_change / 4

    def threshold_at(self, level: float, relative: float) -> float:
        """Return the least relative change that counts at a level, given the usual one."""
        return max(relative, self.least_change and self.least_change / max(level, self.floor))

    def threshold_or(self, usual: float) -> float:
        """Return the metric's own relative threshold, or `usual` if it has none."""
        return usual if self.threshold is None else self.threshold
