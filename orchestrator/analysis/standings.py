"""How machines stand to each other, over many cases."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median, variance

from scipy.special import stdtrit

Speeds = Mapping[Hashable, float]  # By case. Higher is better.

_ENOUGH_CASES = 4


@dataclass(frozen=True)
class Ratio:
    """Of speeds: above 1 is faster. The interval is for 95%, where there is one."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Standing:
    scores: Mapping[str, float]  # Each node's geometric mean, over the median node's.
    cases: frozenset[Hashable]  # Those that are ok on all of these nodes.
    left_out: int


def standing(speeds: Mapping[str, Speeds]) -> Standing:
    """A node that would leave too few cases in common gets no score, and spoils no other's."""
    common: frozenset[Hashable] | None = None
    ranked: list[str] = []
    for node in sorted(speeds, key=lambda it: (-len(speeds[it]), it)):
        own = frozenset(speeds[node])
        if common is None or len(common & own) >= min(_ENOUGH_CASES, len(common)):
            common, ranked = own if common is None else common & own, [*ranked, node]
    if not common:
        return Standing({}, frozenset(), 0)
    means = {node: fmean(math.log(speeds[node][case]) for case in common) for node in ranked}
    middle, every = median(means.values()), set().union(*speeds.values())
    scores = {node: math.exp(mean - middle) for node, mean in means.items()}
    return Standing(scores, common, len(every) - len(common))


def mean_ratio(ratios: Sequence[float]) -> Ratio:
    """Their geometric mean. The interval shows how far the cases agree."""
    logs = [math.log(ratio) for ratio in ratios]
    if len(logs) < 3:
        return Ratio(math.exp(fmean(logs)))
    return _ratio(fmean(logs), variance(logs) / len(logs), len(logs) - 1)


def group_ratio(having: Sequence[float], lacking: Sequence[float]) -> Ratio:
    """Of two groups' geometric means, with an interval over their members."""
    groups = [[math.log(speed) for speed in group] for group in (having, lacking)]
    shift, fewest = fmean(groups[0]) - fmean(groups[1]), min(map(len, groups))
    if fewest < 2:
        return Ratio(math.exp(shift))
    return _ratio(shift, sum(variance(group) / len(group) for group in groups), fewest - 1)


def _ratio(shift: float, square_error: float, freedom: int) -> Ratio:
    reach = float(stdtrit(freedom, 0.975)) * math.sqrt(square_error)
    return Ratio(*(math.exp(min(it, 700)) for it in (shift, shift - reach, shift + reach)))
