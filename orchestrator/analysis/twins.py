"""Finds machines that are slower than others with the same cpu."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

from benchfleet.orchestrator.records import Latest

_LEAST_LAG = 0.07
_SPREADS = 3  # A case lags only by more than so many times its usual spread.
_SHARE_OF_CASES = 0.25  # A bad memory module slows only the cases that leave the caches.


@dataclass(frozen=True)
class Lag:
    suite: str
    slowdown: float  # The median over the lagging cases: 0.1 takes 10% longer.
    cases: int
    of_cases: int


def laggards(latest: Iterable[Latest]) -> dict[str, Lag]:
    """Each slow node's worst suite, from each node's latest results on its present cpu."""
    groups = defaultdict(list)
    for result in latest:
        if result.cpu and not result.doubt:
            # An imported result may lack its thread count, which its case then gives.
            threads = result.threads or result.case.params.get("threads")
            groups[result.cpu, result.device, result.case.id, str(threads)].append(result)
    lags: dict[tuple[str, str], list[float]] = defaultdict(list)
    for twins in (group for group in groups.values() if len(group) > 1):
        costs = [it.value ** (1 if it.case.better == "lower" else -1) for it in twins]
        usual = sorted(costs)[(len(costs) - 1) // 2]  # Of two, the faster.
        margin = max(_LEAST_LAG, _SPREADS * median(it.spread or 0 for it in twins))
        for one, cost in zip(twins, costs, strict=True):
            lag = cost / usual - 1
            lags[one.node, one.case.suite].append(lag if lag > margin else 0)
    found = [
        (node, Lag(suite, median(slow), len(slow), len(each)))
        for (node, suite), each in lags.items()
        if len(slow := [lag for lag in each if lag])
        >= max(min(2, len(each)), _SHARE_OF_CASES * len(each))
    ]
    return dict(sorted(found, key=lambda pair: pair[1].slowdown))
