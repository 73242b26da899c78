"""Intervals and verdicts for results that were not measured in pairs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

import numpy as np
from scipy.special import stdtrit

from benchfleet.orchestrator.analysis.changes.find import find_steps
from benchfleet.orchestrator.analysis.changes.scale import LEAST_NOISE, SHORTEST, middle
from benchfleet.orchestrator.analysis.summary import MAD_TO_SIGMA

ENOUGH_HISTORY = 6  # Results, to tell a series' noise.
RECENT = 100  # Results that tell it.
_LEVEL_POINTS = 20
_TAILS = 4  # Degrees of freedom at most, however long the history: real noise has heavy tails.
_FALSE_ALARMS = 0.01  # For a whole run.
_PAST_OUTLIER = 2  # A lone result must be so many times as far out as any before it.


class Verdict(StrEnum):
    """Worst first."""

    BROKEN = "broken"
    REGRESSED = "regressed"
    UNMEASURED = "unmeasured"
    INCONCLUSIVE = "inconclusive"
    IMPROVED = "improved"
    NEW = "new"
    REMOVED = "removed"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Habit:
    """How a series behaves, in logarithms."""

    level: float  # Since its last step.
    level_points: int
    sigma: float  # From run to run.
    freedom: int
    furthest: float  # That any one result has strayed.

    @classmethod
    def of(cls, values: Sequence[float]) -> "Habit | None":
        if len(values) < ENOUGH_HISTORY:
            return None
        logs = np.log(values[-RECENT:])
        edges = [0, *(step.index for step in find_steps(logs)), len(logs)]
        segments = [logs[start:stop] for start, stop in pairwise(edges)]
        strays = np.abs(np.concatenate([part - middle(part) for part in segments]))
        free = len(logs) - len(segments)
        sigma = max(MAD_TO_SIGMA * middle(strays) * len(logs) / free, LEAST_NOISE)
        furthest = float(strays[: 1 - SHORTEST].max())  # The last two may be a step beginning.
        recent = segments[-1][-_LEVEL_POINTS:]
        # A median of deviations is about as steady as a standard deviation of half as many.
        return cls(middle(recent), len(recent), sigma, min(free // 2, _TAILS), furthest)


@dataclass(frozen=True)
class Crowd:
    """The series of one run. Among many, some result is often an outlier."""

    cases: int
    furthest: float  # That any result of any of them has strayed.
    furthest_sigmas: float

    @classmethod
    def of(cls, habits: Sequence[Habit]) -> "Crowd":
        furthest = max((one.furthest for one in habits), default=0)
        return cls(len(habits), furthest, max((it.furthest / it.sigma for it in habits), default=0))

    def reach(self, habit: Habit, results: int) -> float:
        """How far the median of so many results of one series may stray by chance."""
        by_tails = float(stdtrit(habit.freedom, 1 - _FALSE_ALARMS / self.cases)) * habit.sigma
        if results >= SHORTEST:
            return by_tails
        # Outliers are too rare for one series' past to show them all; its neighbours' help.
        by_neighbours = min(self.furthest, self.furthest_sigmas * habit.sigma)
        return max(by_tails, _PAST_OUTLIER * habit.furthest, by_neighbours)


def interval(log_change: float, sigma: float, freedom: int) -> tuple[float, float]:
    """The 95% interval of new ÷ old − 1."""
    reach = float(stdtrit(freedom, 0.975)) * sigma
    return math.expm1(min(log_change - reach, 700)), math.expm1(min(log_change + reach, 700))


def judge(low: float, high: float, better: str, threshold: float) -> Verdict:
    least_harm, most_harm = (low, high) if better == "lower" else (-high, -low)
    if least_harm > threshold:
        return Verdict.REGRESSED
    if most_harm < -threshold:
        return Verdict.IMPROVED
    return Verdict.UNCHANGED if most_harm <= threshold else Verdict.INCONCLUSIVE
