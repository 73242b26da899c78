"""What a series' own past says about its level, its noise and its outliers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from benchfleet.orchestrator.analysis.changes.find import find_steps
from benchfleet.orchestrator.analysis.changes.scale import LEAST_NOISE, SHORTEST, middle
from benchfleet.orchestrator.analysis.summary import MAD_TO_SIGMA
from benchfleet.orchestrator.model.student import t_quantile

ENOUGH_HISTORY = 6  # The fewest results that tell a series' noise.
RECENT = 100  # The most that are used for it.
_LEVEL_POINTS = 20  # The most that are used for its level.
_TAILS = 4  # Degrees of freedom at most, however long the history: real noise has heavy tails.
_FALSE_ALARMS = 0.01  # For a whole run.
_PAST_OUTLIER = 2  # A lone result must be so many times as far out as any before it.
_FAR_BEYOND = 3  # A result so many times as far out is no outlier, whatever other series have done.
# But a quiet series' first spike is often 20 to 40%, and among more cases the largest is larger.
_SPIKE, _SPIKE_PER_TENFOLD = 0.45, 0.15  # Among ten cases; and for each tenfold more.


def far_beyond(worst_outlier: float, cases: int) -> float:
    """Return the distance from a series' level, in logarithms, that chance never explains."""
    return max(_FAR_BEYOND * worst_outlier, math.log1p(_first_spike(cases)))


def far_beyond_without_ratio(worst_outlier: float, level: float, cases: int) -> float:
    """Return that distance in the metric's own unit, for a level of zero or less."""
    return max(_FAR_BEYOND * worst_outlier, _first_spike(cases) * abs(level))


def _first_spike(cases: int) -> float:
    return _SPIKE + _SPIKE_PER_TENFOLD * math.log10(max(1, cases / 10))


@dataclass(frozen=True)
class Baseline:
    """The level and the noise of a series, in logarithms."""

    level: float  # Since its last step.
    level_points: int
    sigma: float  # From run to run.
    freedom: int
    worst_outlier: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Baseline | None":
        if len(values) < ENOUGH_HISTORY:
            return None
        logs = np.log(values[-RECENT:])
        edges = [0, *(step.index for step in find_steps(logs)), len(logs)]
        segments = [logs[start:stop] for start, stop in pairwise(edges)]
        residuals = np.abs(np.concatenate([part - middle(part) for part in segments]))
        free = len(logs) - len(segments)
        sigma = max(MAD_TO_SIGMA * middle(residuals) * len(logs) / free, LEAST_NOISE)
        worst = float(residuals[: 1 - SHORTEST].max())  # The last two may be a step beginning.
        recent = segments[-1][-_LEVEL_POINTS:]
        # A median of deviations is about as steady as a standard deviation of half as many.
        return cls(middle(recent), len(recent), sigma, min(free // 2, _TAILS), worst)


@dataclass(frozen=True)
class Outliers:
    """The worst outliers in the past of all a run's series. Among many, one often strays."""

    cases: int
    worst: float
    worst_in_sigmas: float

    @classmethod
    def of(cls, baselines: Sequence[Baseline]) -> "Outliers":
        worst = max((baseline.worst_outlier for baseline in baselines), default=0)
        in_sigmas = (baseline.worst_outlier / baseline.sigma for baseline in baselines)
        return cls(len(baselines), worst, max(in_sigmas, default=0))

    def margin(self, baseline: Baseline, results: int) -> float:
        """Return how far the median of so many results of one series may stray by chance."""
        quantile = t_quantile(baseline.freedom, 1 - _FALSE_ALARMS / self.cases)
        by_tails = float(quantile) * baseline.sigma
        if results >= SHORTEST:
            return by_tails
        # Outliers are too rare for one series' past to show them all; its neighbours' help.
        by_neighbours = min(self.worst, self.worst_in_sigmas * baseline.sigma)
        return max(by_tails, _PAST_OUTLIER * baseline.worst_outlier, by_neighbours)
