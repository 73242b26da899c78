"""Lanes share caches, memory and power, which can make a change or hide one."""

import math
from collections.abc import Sequence
from statistics import median

from benchfleet.orchestrator.analysis.paired import change_of
from benchfleet.orchestrator.model.verdicts import BASE, HEAD, Pair, Trial

_SLOWED = math.log(1.25)  # How far a case's best value in a lane may fall short of its best alone.


def differs_in_lanes(trial: Trial, threshold: float) -> bool:
    """Return whether a case is slower in lanes, or lies on the other side of its threshold."""

    def looks_worse(pairs: Sequence[Pair]) -> bool:
        return trial.metric.harm(change_of(median(pair.ratio for pair in pairs))) > threshold

    alone, shared = _alone_and_shared(trial)
    if not (alone and shared):
        return False
    return is_slowed_by_lanes(trial) or looks_worse(alone) != looks_worse(shared)


def is_slowed_by_lanes(trial: Trial) -> bool:
    """Return whether it is, of a case that has run both ways."""
    metric, (alone, shared) = trial.metric, _alone_and_shared(trial)

    def best(pairs: Sequence[Pair], side: int) -> float:
        value = min((pair.values[side] for pair in pairs), key=metric.harm)
        return math.log(max(value, metric.floor, math.ulp(1)))

    losses = (metric.harm(best(shared, side) - best(alone, side)) for side in (BASE, HEAD))
    return max(losses) > _SLOWED


def _alone_and_shared(trial: Trial) -> tuple[list[Pair], list[Pair]]:
    alone = [pair for pair in trial.pairs if not pair.shared]
    return alone, [pair for pair in trial.pairs if pair.shared]
