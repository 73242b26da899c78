"""Finds machines that are slower than others with the same cpu."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from statistics import median

from benchfleet.orchestrator.analysis.ranked_cases import code_of, is_built_in, work_of
from benchfleet.orchestrator.model.nodes import Lag, SlowCase
from benchfleet.orchestrator.model.results import Result

_LEAST_LAG = 0.07  # Healthy twins differ by a few percent.
_SPREADS = 3  # A case lags only by more than so many times its usual spread.
_SHARE_OF_CASES = 0.25  # A bad memory module slows only the cases that leave the caches.


def twin_group(result: Result) -> Hashable:
    """Return what results of one project have in common if they should be equal on equal code."""
    # An imported result may lack its thread count, which its case then gives.
    threads = str(result.threads or result.params.get("threads"))
    return result.cpu, result.device_key, result.case, threads


def laggards(aligned: Iterable[Result]) -> dict[str, list[Lag]]:
    """Return each slow node's slow suites, the worst first. Only the same code is compared."""
    groups = defaultdict(list)
    for result in aligned:
        if not result.metric.has_direction:
            continue
        if result.cpu and not result.warning and result.value and result.value > 0:
            cost = result.metric.cost(result.value)
            code = code_of(result), result.kernels if is_built_in(result) else None
            groups[result.project, twin_group(result), code].append((result, cost))
    compared: dict[tuple[str, str], list[SlowCase | None]] = defaultdict(list)
    for twins in (group for group in groups.values() if len(group) > 1):
        usual = sorted(cost for _, cost in twins)[(len(twins) - 1) // 2]  # Of two, the faster.
        margin = max(_LEAST_LAG, _SPREADS * median(result.spread or 0 for result, _ in twins))
        for result, cost in twins:
            slowdown = cost / usual - 1
            slow_case = SlowCase(result, slowdown) if slowdown > margin else None
            compared[result.node, work_of(result)].append(slow_case)
    found = defaultdict(list)
    for (node, work), every in compared.items():
        slow = sorted(filter(None, every), key=lambda case: -case.slowdown)
        if len(slow) >= max(min(2, len(every)), _SHARE_OF_CASES * len(every)):
            slowdown, suite = median(case.slowdown for case in slow), slow[0].result.suite
            found[node].append(Lag(suite, slowdown, len(slow), len(every), work, tuple(slow)))
    return {node: sorted(lags, key=lambda lag: -lag.slowdown) for node, lags in found.items()}
