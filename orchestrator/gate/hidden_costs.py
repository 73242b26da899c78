"""Finds slowdowns that a case's samples cannot show: in its first call, or outside its CPU time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from benchfleet.orchestrator.analysis.paired import LEAST_PAIRS, Estimate
from benchfleet.orchestrator.records import Trial
from benchfleet.orchestrator.reports.units import quantity

# Caches make every first call somewhat slow. It counts from this length, and this many later calls.
_FIRST_CALL_SECONDS, _FIRST_CALL_RATIO = 0.0005, 5
_REAL_TIME_RATIO = 1.2  # From here on, CPU time misses a part of the work that matters.
# Both are noisier than the samples, so they fail a gate only for a larger change.
_FIRST_CALL_THRESHOLD, _REAL_TIME_THRESHOLD = 1.0, 0.25
_ALPHA = 0.001


@dataclass(frozen=True)
class HiddenCost:
    """Another reading of a case, in seconds on each side, that is far above its samples."""

    name: str
    warning: str
    base: float
    head: float
    threshold: float
    estimate: Estimate

    @property
    def interval(self) -> tuple[float, float]:
        return self.estimate.interval(_ALPHA)


def first_call_warning(first_call: float, later_call: float) -> str | None:
    if first_call < max(_FIRST_CALL_SECONDS, _FIRST_CALL_RATIO * later_call):
        return None
    first, later = quantity(first_call, "s"), quantity(later_call, "s")
    return f"its first call takes {first}, and the later calls that are timed take {later}"


def real_time_warning(real_time: float, cpu_time: float) -> str | None:
    if real_time <= _REAL_TIME_RATIO * cpu_time:
        return None
    return (
        f"its CPU time misses {1 - cpu_time / real_time:.0%} of its real time: "
        "if it waits, or works on other threads, add UseRealTime()"
    )


def hidden_costs(trial: Trial, threshold: float) -> list[HiddenCost]:
    """Return the readings that stand far above the samples on either side."""
    timed = median(trial.base_values), median(trial.head_values)
    kinds = (
        ("first call", trial.first_calls, first_call_warning, _FIRST_CALL_THRESHOLD),
        ("real time", trial.real_times, real_time_warning, _REAL_TIME_THRESHOLD),
    )
    found = []
    for name, pairs, warn, least_threshold in kinds:
        if len(pairs) >= LEAST_PAIRS:
            base, head = (median(side) for side in zip(*pairs, strict=True))
            on_base = warn(base, timed[0])
            if warning := warn(head, timed[1]) or (on_base and f"on base, {on_base}"):
                limit = max(threshold, least_threshold)
                found.append(HiddenCost(name, warning, base, head, limit, _estimate(pairs)))
    return found


def _estimate(pairs: Sequence[tuple[float, float]]) -> Estimate:
    return Estimate.of([math.log(head / base) for base, head in pairs])
