"""Finds machines that are slower than others with the same cpu."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from benchfleet.agent.metrics import UNKNOWN
from benchfleet.orchestrator.model.nodes import Lag
from benchfleet.orchestrator.model.results import Result

_LEAST_LAG = 0.07  # Healthy twins differ by a few percent.
_SPREADS = 3  # A case lags only by more than so many times its usual spread.
_SHARE_OF_CASES = 0.25  # A bad memory module slows only the cases that leave the caches.


def laggards(latest: Iterable[Result]) -> dict[str, Lag]:
    """Return each slow node's worst suite, from each node's latest results on its present cpu."""
    groups = defaultdict(list)
    for result in latest:
        if result.metric.better == UNKNOWN:
            continue
        if result.cpu and not result.warning and result.value and result.value > 0:
            # An imported result may lack its thread count, which its case then gives.
            threads = str(result.threads or result.params.get("threads"))
            cost = result.value if result.metric.better == "lower" else 1 / result.value
            key = result.cpu, result.device_key, result.project, result.case, threads
            groups[key].append((result, cost))
    lags: dict[tuple[str, str], list[tuple[str, float]]] = defaultdict(list)
    for twins in (group for group in groups.values() if len(group) > 1):
        usual = sorted(cost for _, cost in twins)[(len(twins) - 1) // 2]  # Of two, the faster.
        margin = max(_LEAST_LAG, _SPREADS * median(result.spread or 0 for result, _ in twins))
        for result, cost in twins:
            lag = cost / usual - 1
            lags[result.node, result.suite].append((result.case, lag if lag > margin else 0))
    found = []
    for (node, suite), every in lags.items():
        slow = sorted((pair for pair in every if pair[1]), key=lambda pair: -pair[1])
        if len(slow) >= max(min(2, len(every)), _SHARE_OF_CASES * len(every)):
            slowdown = median(lag for _, lag in slow)
            found.append((node, Lag(suite, slowdown, len(slow), len(every), tuple(slow))))
    return dict(sorted(found, key=lambda pair: pair[1].slowdown))
