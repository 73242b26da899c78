"""Sets machines, features and instruction sets against each other, by kind of work."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean, variance

import scipy  # It loads scipy.special on first use, which most commands never come to.

from benchfleet.agent.metrics import UNKNOWN
from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from benchfleet.kernels.gpu.names import CPU
from benchfleet.orchestrator.analysis.intervals import error_of
from benchfleet.orchestrator.analysis.standings import standing
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result, Series
from benchfleet.orchestrator.model.speeds import Scope, Speed, Speeds, Standing
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import counted, joined, natural_order, quantity

_Interval = tuple[float, float | None, float | None]  # A ratio, and the ends of its interval.


def work_of(series: Series) -> str:
    """Return a case's kind of work: its suite, with its project or device where that matters."""
    if series.project != BUILT_IN:
        return joined(series.project, series.suite != series.project and series.suite, by=": ")
    device = series.params.get("device", CPU)
    backend = f" with {series.params['backend']}" if "backend" in series.params else ""
    return series.suite if device == CPU else f"{series.suite} on {device}{backend}"


def in_scope(series: Series, scope: Scope) -> bool:
    """Return whether a case has that scope's thread count, and no other setting."""
    params = series.params
    if "core" not in params or params.get("device", CPU) != CPU:
        return True  # It has no thread count of ours.
    usual = params["core"] == "performance" and params.get("memory") == "local"
    threads = 1 if scope == Scope.CORE else "all"
    return usual and "isa" not in params and params.get("threads") == threads


def comparable_speeds(results: Mapping[str, Result]) -> dict[str, float]:
    """Return a speed for each result of one case, all on one scale on which higher is faster.

    The scale is a rate if every result has one in the same unit, and otherwise the value. Values
    cannot be compared where machines did different amounts of work, so there only rates count.
    """
    units = Counter(unit for own in results.values() for unit in own.rates if own.rates[unit] > 0)
    unit = max(units, key=units.__getitem__, default="")
    rates = {name: rate for name, own in results.items() if (rate := own.rates.get(unit, 0)) > 0}
    first, thread_counts = next(iter(results.values())), {own.threads for own in results.values()}
    same_threads = len(thread_counts) == 1 and None not in thread_counts
    if len(rates) == len(results) or (not same_threads and work_depends_on_machine(first.case)):
        return rates
    if first.metric.better == UNKNOWN:
        return {}
    power = 1 if first.metric.better == "higher" else -1
    return {name: result.value**power for name, result in results.items() if result.value}


@lru_cache(maxsize=4096)
def work_depends_on_machine(name: str) -> bool:
    """Return whether a call of this case does more work on a machine with more cores."""
    try:
        case = catalog.parse(name) if "/threads=all" in name else None
    except BadCase:
        return False
    return bool(case and catalog.cost(case, 1).work != catalog.cost(case, 2).work)


def _by_work(
    results: Sequence[Result], scope: Scope
) -> dict[str, dict[str, dict[Hashable, float]]]:
    """Return speeds by kind of work, with the built-in suites first, then by node and case."""
    by_case: dict[tuple[bool, str, str], dict[str, Result]] = defaultdict(dict)
    for result in results:
        if (result.value or 0) > 0 and in_scope(result, scope):
            by_case[result.project != BUILT_IN, work_of(result), result.case][result.node] = result
    speeds: dict[str, dict[str, dict[Hashable, float]]] = defaultdict(dict)
    for (_, work, case), by_node in sorted(by_case.items()):
        for node in by_node:
            speeds[work].setdefault(node, {})  # One that gets no speed is then named as left out.
        for node, speed in comparable_speeds(by_node).items():
            speeds[work][node][case] = speed
    return speeds


def standings(results: Sequence[Result], scope: Scope) -> dict[str, Standing]:
    warned = _warned(results)
    return {work: _marked(standing(own), warned) for work, own in _by_work(results, scope).items()}


def _warned(results: Sequence[Result]) -> set[tuple[str, str]]:
    return {(result.node, result.case) for result in results if result.warning}


def _marked(ranks: Standing, warned: Collection[tuple[str, str]]) -> Standing:
    nodes = (node for node, case in warned if case in ranks.cases and node in ranks.scores)
    return replace(ranks, doubtful=frozenset(nodes))


def against_baseline(results: Sequence[Result], baseline: str) -> Speeds:
    rows, unranked, warned = [], {}, _warned(results)
    for scope in Scope:
        for work, speeds in _by_work(results, scope).items():
            ranks = _marked(standing(speeds, baseline), warned)
            unranked[f"{work} {scope}"] = [node for node in ranks.unranked if node != baseline]
            left_out = ranks.left_out and f"{ranks.left_out} left out"
            basis = joined(counted(len(ranks.cases), "case"), left_out, by=", ")
            for node in sorted(ranks.scores.keys() - {baseline}):
                ratios = [speeds[node][case] / speeds[baseline][case] for case in ranks.cases]
                doubtful = bool({node, baseline} & ranks.doubtful)
                rows.append(Speed(work, node, *_mean_ratio(ratios), scope, basis, doubtful))
    return Speeds(rows, unranked)


def by_feature(results: Sequence[Result], feature: str, having: Collection[str]) -> Speeds:
    """Set the nodes that have a feature against the others."""
    rows, unranked = [], {}
    for scope in Scope:
        for work, ranks in standings(results, scope).items():
            unranked[f"{work} {scope}"] = ranks.unranked
            own = [score for node, score in ranks.scores.items() if node in having]
            others = [score for node, score in ranks.scores.items() if node not in having]
            if own and others:
                nodes = f"{counted(len(own), 'node')} against {len(others)}"
                basis = f"{counted(len(ranks.cases), 'case')}, {nodes}"
                ratio = _group_ratio(own, others)
                rows.append(Speed(work, feature, *ratio, scope, basis, bool(ranks.doubtful)))
    return Speeds(rows, unranked)


def by_level(results: Iterable[Result], levels: Sequence[str], baseline: str | None) -> Speeds:
    """Set one machine's instruction-set levels against a baseline, or each case's lowest level."""
    by_case: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in sorted(results, key=lambda result: "isa" in result.params):
        on_cpu = "core" in result.params and not result.device
        if levels and result.value and result.project == BUILT_IN and on_cpu:
            level = result.params.get("isa", levels[-1])
            by_case[result.case.replace(f"/isa={level}", "")][level] = result
    rows = []
    for case in sorted(by_case, key=natural_order):
        own = [level for level in levels if level in by_case[case]]
        if own[1:] and (base := by_case[case].get(against := baseline or own[0])):
            for level in own:
                result = by_case[case][level]
                ratio: _Interval = (
                    (1, None, None) if level == against else _time_ratio(base, result)
                )
                sides = " → ".join(quantity(side.value, "s") for side in (base, result))
                doubtful = bool(base.warning or result.warning)
                rows.append(
                    Speed(case, level, *ratio, None, f"against {against}: {sides}", doubtful)
                )
    return Speeds(rows)


def _time_ratio(base: Result, other: Result) -> _Interval:
    """Return how many times as fast `other` is, with an interval from both results' rounds."""
    shift = math.log((base.value or 1) / (other.value or 1))
    first, second = (error_of(result) for result in (base, other))
    if not (first and second):
        return math.exp(shift), None, None
    return _interval(shift, first**2 + second**2, min(base.rounds, other.rounds) - 1)


def among_twins(results: Sequence[Result], scope: Scope) -> Speeds:
    """Return the scores of nodes that have one cpu."""
    by_work = standings([result for result in results if not result.device], scope)
    rows = [
        Speed(work, node, score, doubtful=node in own.doubtful)
        for work, own in by_work.items()
        for node, score in own.scores.items()
    ]
    return Speeds(rows, {work: ranks.unranked for work, ranks in by_work.items()})


def of_verdicts(cases: Iterable[CaseVerdict]) -> Speeds:
    """Return each change as a ratio of speeds, where higher is faster."""
    rows = []
    for case in sorted(cases, key=lambda case: (natural_order(case.title), case.node)):
        power = -1 if case.metric.better == "lower" else 1
        value, *ends = (
            None if change is None else max(1 + change, 1e-9) ** power
            for change in (case.change, case.low, case.high)
        )
        if value and case.metric.better != UNKNOWN:
            low, high = ends[::power]
            sides = (quantity(own, case.metric.unit) for own in (case.base, case.head))
            basis = " → ".join(filter(None, sides))
            rows.append(Speed(case.title, case.node, value, low, high, None, basis, case.doubtful))
    return Speeds(rows)


def _mean_ratio(ratios: Sequence[float]) -> _Interval:
    """Return a geometric mean. Its interval shows how far the cases agree."""
    logs = list(map(math.log, ratios))
    if len(logs) < 3:
        return math.exp(fmean(logs)), None, None
    return _interval(fmean(logs), variance(logs) / len(logs), len(logs) - 1)


def _group_ratio(own: Sequence[float], others: Sequence[float]) -> _Interval:
    """Return the ratio of two groups' geometric means, with an interval over their members."""
    groups = [list(map(math.log, group)) for group in (own, others)]
    shift, fewest = fmean(groups[0]) - fmean(groups[1]), min(map(len, groups))
    if fewest < 2:
        return math.exp(shift), None, None
    return _interval(shift, sum(variance(group) / len(group) for group in groups), fewest - 1)


def _interval(shift: float, square_error: float, freedom: int) -> _Interval:
    margin = float(scipy.special.stdtrit(freedom, 0.975)) * math.sqrt(square_error)
    return math.exp(shift), math.exp(shift - margin), math.exp(min(shift + margin, 700))
