"""A pair of processes gives one number: the logarithm of head ÷ base."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from benchfleet.agent.measure.messages import Reading
from benchfleet.agent.metrics import Metric
from benchfleet.orchestrator.model.verdicts import Verdict


def change_of(log_ratio: float) -> float:
    """Return new ÷ old − 1, short of the largest float."""
    return math.expm1(min(log_ratio, 700))


def log_ratio_of(change: float) -> float:
    """Return log(new ÷ old), which stays finite where the new value is zero."""
    return math.log1p(max(change, -1 + 1e-12))


def judge(low: float, high: float, metric: Metric, threshold: float) -> Verdict:
    """Return the verdict that an interval of changes gives."""
    least_harm, most_harm = metric.harms(low, high)
    if least_harm > threshold:
        return Verdict.REGRESSED
    if most_harm < -threshold:
        return Verdict.IMPROVED
    return Verdict.UNCHANGED if most_harm <= threshold else Verdict.INCONCLUSIVE


def pair_ratio(base: Reading, head: Reading) -> float | None:
    """Return log(head ÷ base) for one process pair, or None if a value is not positive.

    Neighbouring turns met the same machine, so they are compared first, on equally many samples.
    Both steps take a trimmed mean, which resolves less than a tick of the clock.
    """
    metric, ratios = base.metric, []
    if not metric.is_first:  # It is a summary of the whole process.
        old, new = (max(side.value, metric.floor) for side in (base, head))
        return 0 if old == new else math.log(new / old) if min(old, new) > 0 else None
    for turns in zip(base.turns, head.turns, strict=True):
        old, new = (_of_turn(metric, turn[: min(map(len, turns))]) for turn in turns)
        if min(old, new) <= 0:
            return None
        ratios.append(math.log(new) - math.log(old))
    third = len(ratios) // 3
    return fmean(sorted(ratios)[third : len(ratios) - third])


def usual_value(reading: Reading) -> float:
    """Return a process's value in its median turn. Its one fastest sample may be far from that."""
    if not reading.metric.is_first:
        return reading.value
    return median(_of_turn(reading.metric, turn) for turn in reading.turns)


def _of_turn(metric: Metric, samples: Sequence[float]) -> float:
    if metric.summary != "least":
        return metric.summarise(samples)
    return fmean(sorted(samples)[: math.ceil(len(samples) / 4)])
