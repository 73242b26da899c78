"""Finds slowdowns that a case's samples cannot show: in its first call, or outside its CPU time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from benchfleet.agent.measure.messages import Measurement
from benchfleet.orchestrator.analysis.paired import MIN_PAIRS, Estimate
from benchfleet.orchestrator.model.verdicts import Trial
from benchfleet.orchestrator.model.wording import quantity

# Caches make every first call somewhat slow. It counts from this length, and this many later calls.
_FIRST_CALL_SECONDS, _FIRST_CALL_RATIO = 0.0005, 5
_GROWN_SECONDS, _GROWN_RATIO = 0.0001, 3  # A shorter one counts if it is this many times base's.
_PLAIN_SECONDS = 0.02  # A first call that has grown by this much stands out from any set-up.
_REAL_TIME_RATIO = 1.2  # From here on, CPU time misses a part of the work that matters.
# Both are noisier than the samples, so they fail a gate only for a larger change.
_FIRST_CALL_THRESHOLD, _REAL_TIME_THRESHOLD = 1.0, 0.25


@dataclass(frozen=True)
class HiddenCost:
    """Another reading of a case, in seconds on each side, that is far above its samples."""

    name: str
    warning: str
    base: float
    head: float
    threshold: float
    estimate: Estimate
    counts: bool = True  # If not, it is only pointed out.
    alpha: float = 0.001  # These pairs were not planned, so a verdict on them must be surer.


def has_slow_first_call(trial: Trial) -> bool:
    """Return whether, in any pair, head's first call stood out from base's and from its others."""
    return any(_has_grown(base, head, min(trial.head_values)) for base, head in trial.first_calls)


def _has_grown(base: float, head: float, later_call: float) -> bool:
    return head > max(_GROWN_SECONDS, _GROWN_RATIO * base, _FIRST_CALL_RATIO * later_call)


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


def warnings_for(measurement: Measurement) -> list[str | None]:
    """Return what a reader of one process's time should know about the time that it misses."""
    value, first_call = measurement.readings[0].value, measurement.first_call or 0
    real_time = real_time_warning(measurement.real_time, value) if measurement.real_time else None
    return [first_call_warning(first_call, value), real_time]


def hidden_costs(trial: Trial, threshold: float) -> list[HiddenCost]:
    """Return the readings that stand far above the samples on either side."""
    found = []
    for pairs, judge in ((trial.first_calls, _first_call), (trial.real_times, _real_time)):
        if len(pairs) >= MIN_PAIRS:
            base, head = (median(side) for side in zip(*pairs, strict=True))
            found.append(judge(trial, base, head, threshold))
    return [cost for cost in found if cost]


def _first_call(trial: Trial, base: float, head: float, threshold: float) -> HiddenCost | None:
    later = median(trial.head_values)
    warning = first_call_warning(head, later)
    if _has_grown(base, head, later):
        times = (quantity(seconds, "s") for seconds in (head, base, later))
        warning = "its first call takes {} against {} on base, and later ones {}".format(*times)
    if not warning:
        return None
    # Work that has only moved there from an import or the set-up is no regression.
    added = Estimate.of([new - old for old, new in trial.until_first_calls])
    clear = added.centre > added.margin(0.025) or head - base > _PLAIN_SECONDS
    counts = head >= _FIRST_CALL_SECONDS and clear and added.centre > (head - base) / 2
    limit, estimate = max(threshold, _FIRST_CALL_THRESHOLD), _estimate(trial.first_calls)
    return HiddenCost("first call", warning, base, head, limit, estimate, counts)


def _real_time(trial: Trial, base: float, head: float, threshold: float) -> HiddenCost | None:
    on_base = real_time_warning(base, median(trial.base_values))
    warning = real_time_warning(head, median(trial.head_values))
    if not (warning or on_base):
        return None
    limit, estimate = max(threshold, _REAL_TIME_THRESHOLD), _estimate(trial.real_times)
    return HiddenCost("real time", warning or f"on base, {on_base}", base, head, limit, estimate)


def _estimate(pairs: Sequence[tuple[float, float]]) -> Estimate:
    return Estimate.of([math.log(head / base) for base, head in pairs])
