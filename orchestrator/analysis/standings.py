"""How machines stand to each other, over many cases."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from statistics import fmean, median

from benchfleet.orchestrator.model.speeds import Standing

Speeds = Mapping[Hashable, float]  # By case. Higher is better.

_ENOUGH_CASES = 3  # Fewer give a mean no interval.
_QUORUM = 2 / 3  # A case counts as the lab's when this share of the nodes has it.


def standing(speeds: Mapping[str, Speeds], baseline: str | None = None) -> Standing:
    """Score the nodes on the cases that the lab shares.

    A node that would leave too few of those gets no score, and so spoils no other node's. A
    `baseline` is never the node that is left out.
    """
    ranked = _nodes_to_rank(speeds, baseline)
    every = set().union(*speeds.values())
    unranked = tuple(sorted(speeds.keys() - set(ranked)))
    if not ranked:
        return Standing({}, frozenset(), len(every), unranked)
    common = frozenset.intersection(*(frozenset(speeds[node]) for node in ranked))
    means = {node: fmean(math.log(speeds[node][case]) for case in common) for node in ranked}
    middle = median(means.values())
    scores = {node: math.exp(mean - middle) for node, mean in means.items()}
    return Standing(scores, common, len(every) - len(common), unranked)


def _nodes_to_rank(speeds: Mapping[str, Speeds], baseline: str | None) -> list[str]:
    """Return two or more nodes that have cases in common, or none."""
    holders = Counter(case for own in speeds.values() for case in own)
    if baseline is not None:
        holders = Counter({case: holders[case] for case in speeds.get(baseline, ())})
    quorum = min(math.ceil(_QUORUM * len(speeds)), max(holders.values(), default=0))
    if quorum < 2:
        return []
    shared = {case for case, count in holders.items() if count >= quorum}
    in_order = sorted(speeds, key=lambda node: (-len(shared.intersection(speeds[node])), node))
    for enough in (min(_ENOUGH_CASES, math.ceil(len(shared) / 2)), 1):
        common, ranked = shared, []
        for node in in_order:
            if len(remaining := common.intersection(speeds[node])) >= enough:
                common = remaining
                ranked.append(node)
        if len(ranked) > 1:
            return ranked
    return []
