"""Lanes share caches, memory and power, which can make a change or hide one."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from benchfleet.orchestrator.analysis.paired import change_of
from benchfleet.orchestrator.model.verdicts import BASE, HEAD, Pair, Trial

_SLOWED = math.log(1.25)  # How far a case's best value in a lane may fall short of its best alone.
_CLEARLY = (
    6  # Times the pairs' mean deviation, over the root of their number: four standard errors.
)


def differs_in_lanes(trial: Trial, threshold: float) -> bool:
    """Return whether a case is slower in lanes, or clearly on the other side of its threshold."""
    alone, shared = _alone_and_shared(trial)
    if not (alone and shared):
        return False
    if is_slowed_by_lanes(trial):
        return True
    centres = {way: _median(pairs) for way, pairs in ((False, alone), (True, shared))}
    spread = fmean(abs(pair.ratio - centres[pair.shared]) for pair in trial.pairs)
    noise = _CLEARLY * spread * math.sqrt(1 / len(alone) + 1 / len(shared))
    is_clear = abs(centres[True] - centres[False]) > noise
    return is_clear and _looks_worse(trial, alone, threshold) != _looks_worse(
        trial, shared, threshold
    )


def looks_worse_alone(trial: Trial, threshold: float) -> bool:
    alone, _ = _alone_and_shared(trial)
    return _looks_worse(trial, alone or trial.pairs, threshold)


def is_slowed_by_lanes(trial: Trial) -> bool:
    """Return whether it is, of a case that has run both ways."""
    metric, (alone, shared) = trial.metric, _alone_and_shared(trial)

    def best(pairs: Sequence[Pair], side: int) -> float:
        value = min((pair.values[side] for pair in pairs), key=metric.harm)
        return math.log(max(value, metric.floor, math.ulp(1)))

    losses = (metric.harm(best(shared, side) - best(alone, side)) for side in (BASE, HEAD))
    return max(losses) > _SLOWED


def _looks_worse(trial: Trial, pairs: Sequence[Pair], threshold: float) -> bool:
    return trial.metric.harm(change_of(_median(pairs))) > threshold


def _median(pairs: Sequence[Pair]) -> float:
    return median(pair.ratio for pair in pairs)


def _alone_and_shared(trial: Trial) -> tuple[list[Pair], list[Pair]]:
    alone = [pair for pair in trial.pairs if not pair.shared]
    return alone, [pair for pair in trial.pairs if pair.shared]
