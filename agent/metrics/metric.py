"""What every metric says about itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

# A case's first metric is what its benchmark reports by itself, and is named after its unit.
FIRST_NAMES = ("time", "throughput", "size", "value")


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    better: str = "lower"
    summary: Literal["least", "median"] = "median"
    threshold: float = 0  # A smaller relative change never counts.
    least_change: float = 0  # Nor does a smaller absolute one, in the metric's unit.

    @property
    def is_first(self) -> bool:
        return self.name in FIRST_NAMES

    def summarise(self, samples: Sequence[float]) -> float:
        """Return the value by which a process with these samples counts."""
        return min(samples) if self.summary == "least" else median(samples)

    def threshold_at(self, level: float, asked: float = 0) -> float:
        """Return the least relative change that counts at a level, given the user's threshold."""
        return max(asked, self.threshold, self.least_change / level if level > 0 else 0)
