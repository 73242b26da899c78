"""Slowdowns that a case's samples cannot show, since those are its fastest calls.

Each is another reading of the same processes, with a threshold of its own. Once it looks worse
than that, the case stays open until the sequential test convicts it, or it no longer does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from benchfleet.agent.measure.messages import Measurement
from benchfleet.agent.metrics import MEAN
from benchfleet.orchestrator.analysis.paired import change_of
from benchfleet.orchestrator.analysis.sequential import FALSE_CLEARS, Evidence
from benchfleet.orchestrator.model.verdicts import (
    BASE,
    FIRST_CALL,
    HEAD,
    REAL_TIME,
    BothSides,
    GateSettings,
    Pair,
    Trial,
)
from benchfleet.orchestrator.model.wording import quantity

# Caches make every first call somewhat slow. It counts from this length, and this many later calls.
_FIRST_CALL_SECONDS, _FIRST_CALL_RATIO = 0.0005, 5
_GROWN_SECONDS, _GROWN_RATIO = 0.0001, 3  # A shorter one is noted if it is this many times base's.
_PLAIN_SECONDS = 0.02  # A first call that has grown by this much stands out from any set-up.
_PAID_BACK = math.log(0.75)  # A slower first call is a cache if the later calls gained this much.
_REAL_TIME_RATIO = 1.2  # From here on, CPU time misses a part of the work that matters.
# Both are noisier than the samples, so they fail a gate only for a larger change.
_FIRST_CALL_THRESHOLD, _REAL_TIME_THRESHOLD = 1.0, 0.25
_SLOWEST_WATCHED = 0.05  # Seconds a call. A process has time for too few of a slower one.
_WORTH_ANOTHER_LOOK = 0.6  # The share of its threshold by which a mean has to rise at first.


@dataclass(frozen=True)
class HiddenCost:
    name: str
    readings: Sequence[BothSides]  # Seconds, in twos.
    threshold: float
    warning: str | None = None
    counts: bool = True  # If not, it is only pointed out.

    @property
    def ratios(self) -> list[float]:
        return [math.log(head / base) for base, head in self.readings]

    @property
    def change(self) -> float:
        return change_of(Evidence.of(self.ratios).estimate)

    @property
    def looks_worse(self) -> bool:
        return self.counts and self.change > self.threshold


def hidden_costs(trial: Trial, settings: GateSettings) -> list[HiddenCost]:
    threshold = trial.threshold(settings)
    found = _first_call(trial, threshold), _real_time(trial, threshold), _mean(trial, settings)
    return [cost for cost in found if cost]


def needs_isolating(trial: Trial, settings: GateSettings) -> bool:
    """Return whether a case's first calls have to be timed in processes of its own.

    Of the cases that share a process, whichever comes first fills a cache for the others.
    """
    threshold = trial.threshold(settings)
    if any(pair.isolated for pair in trial.pairs):
        return bool((cost := _first_call(trial, threshold)) and cost.looks_worse)
    factor = 1 + max(threshold, _FIRST_CALL_THRESHOLD)
    return any(
        first_call_warning(pair.first_call[HEAD], pair.values[HEAD])
        for pair in trial.pairs
        if pair.first_call and pair.first_call[HEAD] > factor * pair.first_call[BASE]
    )


def means_wanted(trial: Trial, settings: GateSettings) -> int:
    """Return how many of a case's next two replicates are to time the mean of many calls.

    That is costly, so one replicate takes a look, and more follow only while the mean looks worse.
    """
    if not (trial.watch_mean and trial.pairs) or trial.level(BASE) > _SLOWEST_WATCHED:
        return 0
    if cost := _mean(trial, settings):
        return 2 if cost.looks_worse else 0
    if not (look := _first_look(trial)):
        return 1
    worth_it = 1 + _WORTH_ANOTHER_LOOK * _mean_threshold(trial, settings)
    return 2 if look[HEAD] > worth_it * look[BASE] else 0


def worse_lone_look(trial: Trial, settings: GateSettings) -> HiddenCost | None:
    """Return the first look at a case's mean, if it is past its threshold and none has followed."""
    look, threshold = _first_look(trial), _mean_threshold(trial, settings)
    if not look or look[HEAD] <= (1 + threshold) * look[BASE] or _mean(trial, settings):
        return None
    return HiddenCost(MEAN.name, [look], threshold)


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


def medians(readings: Sequence[BothSides]) -> BothSides:
    return median(base for base, _ in readings), median(head for _, head in readings)


def _in_twos(pairs: Sequence[Pair], reading: str) -> list[BothSides]:
    """Return a reading, from the twos in which both replicates have it."""
    found = [getattr(pair, reading) for pair in pairs]
    twos = zip(found[::2], found[1::2], strict=False)
    return [sides for two in twos if all(two) for sides in two]


def _first_call(trial: Trial, threshold: float) -> HiddenCost | None:
    pairs = [pair for pair in trial.pairs if pair.isolated] or trial.pairs
    if not (readings := _in_twos(pairs, "first_call")):
        return None
    (base, head), later = medians(readings), trial.level(HEAD)
    warning = first_call_warning(head, later)
    if head > max(_GROWN_SECONDS, _GROWN_RATIO * base, _FIRST_CALL_RATIO * later):
        times = (quantity(seconds, "s") for seconds in (head, base, later))
        warning = "its first call takes {} against {} on base, and later ones {}".format(*times)
    if not warning:
        return None
    paid_back = median(pair.ratio for pair in trial.pairs) < _PAID_BACK
    counts = head >= _FIRST_CALL_SECONDS and not (paid_back or _has_moved(pairs, head - base))
    return HiddenCost(FIRST_CALL, readings, max(threshold, _FIRST_CALL_THRESHOLD), warning, counts)


def _has_moved(pairs: Sequence[Pair], growth: float) -> bool:
    """Return whether a first call's growth may be work that an import or the set-up did before."""
    added = Evidence.of([new - old for old, new in _in_twos(pairs, "until_first_call")])
    if not added.twos:
        return True
    least, _ = added.interval(FALSE_CLEARS)
    is_lost_in_noise = growth <= _PLAIN_SECONDS and -math.inf < least <= 0
    return is_lost_in_noise or added.estimate <= growth / 2


def _real_time(trial: Trial, threshold: float) -> HiddenCost | None:
    if not (readings := _in_twos(trial.pairs, "real_time")):
        return None
    on_base, on_head = map(real_time_warning, medians(readings), map(trial.level, (BASE, HEAD)))
    if not (on_base or on_head):
        return None
    warning = on_head or f"on base, {on_base}"
    return HiddenCost(REAL_TIME, readings, max(threshold, _REAL_TIME_THRESHOLD), warning)


def _mean(trial: Trial, settings: GateSettings) -> HiddenCost | None:
    readings = _in_twos(trial.pairs, "mean")
    return HiddenCost(MEAN.name, readings, _mean_threshold(trial, settings)) if readings else None


def _first_look(trial: Trial) -> BothSides | None:
    return next((pair.mean for pair in trial.pairs if pair.mean), None)


def _mean_threshold(trial: Trial, settings: GateSettings) -> float:
    """Whoever accepts a larger change in time accepts it in the mean too."""
    return max(settings.threshold_of(trial.case, MEAN), settings.threshold_of(trial.case))
