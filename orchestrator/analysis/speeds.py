"""Sets machines, features and instruction sets against each other, by kind of work."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean, variance

from benchfleet.orchestrator.analysis.ranked_cases import code_of
from benchfleet.orchestrator.model.intervals import error_of
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.speeds import Speed, Speeds, Standing
from benchfleet.orchestrator.model.student import t_quantile
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import counted, joined, natural_order

_Interval = tuple[float, float | None, float | None]  # A ratio, and the ends of its interval.


def against_baseline(standings: Sequence[Standing], baseline: str) -> Speeds:
    rows = []
    for standing in (standing for standing in standings if baseline in standing.scores):
        basis = counted(len(standing.cases), "case")
        for node in sorted(standing.scores.keys() - {baseline}):
            pairs = zip(standing.speeds[node], standing.speeds[baseline], strict=True)
            ratio = _mean_ratio([speed / base for speed, base in pairs])
            doubtful = bool({node, baseline} & standing.doubtful)
            rows.append(Speed(standing.work, node, *ratio, standing.scope, basis, doubtful))
    return Speeds(rows, standings)


def by_feature(standings: Sequence[Standing], feature: str, having: Collection[str]) -> Speeds:
    """Set the nodes that have a feature against the others."""
    rows = []
    for standing in standings:
        with_it = [score for node, score in standing.scores.items() if node in having]
        without = [score for node, score in standing.scores.items() if node not in having]
        if with_it and without:
            nodes = f"{counted(len(with_it), 'node')} against {len(without)}"
            basis = f"{counted(len(standing.cases), 'case')}, {nodes}"
            ratio, doubtful = _group_ratio(with_it, without), bool(standing.doubtful)
            rows.append(Speed(standing.title, feature, *ratio, standing.scope, basis, doubtful))
    return Speeds(rows, standings)


def scores(standings: Sequence[Standing]) -> Speeds:
    """Return each node's speed against the median node's."""
    rows = [
        Speed(standing.work, node, score, doubtful=node in standing.doubtful)
        for standing in standings
        for node, score in sorted(standing.scores.items())
    ]
    return Speeds(rows, standings)


def without_level(result: Result) -> str:
    """Return the name of a result's case, without its instruction-set level."""
    return result.case.replace(f"/isa={result.params.get('isa')}", "")


def by_level(results: Iterable[Result], levels: Sequence[str], baseline: str | None) -> Speeds:
    """Set one machine's instruction-set levels against a baseline, or each case's lowest level."""
    by_case: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in sorted(results, key=lambda result: "isa" in result.params):
        on_cpu = "core" in result.params and not result.device
        if levels and result.value and result.project == BUILT_IN and on_cpu:
            by_case[without_level(result)][result.params.get("isa", levels[-1])] = result
    rows = []
    for case in sorted(by_case, key=natural_order):
        at_level = {level: by_case[case][level] for level in levels if level in by_case[case]}
        against = baseline or next(iter(at_level), "")
        if not (base := at_level.get(against)):
            continue
        alike = {
            level: row
            for level, row in at_level.items()
            if (code_of(row), row.kernels) == (code_of(base), base.kernels)
        }
        for level, result in alike.items() if len(alike) > 1 else ():
            ratio: _Interval = (1, None, None) if level == against else _time_ratio(base, result)
            doubtful = bool(base.warning or result.warning)
            basis, values = f"against {against}", (base.value, result.value, "s")
            rows.append(Speed(case, level, *ratio, None, basis, doubtful, *values))
    return Speeds(rows)


def _time_ratio(base: Result, other: Result) -> _Interval:
    """Return how many times as fast `other` is, with an interval from both results' rounds."""
    shift = math.log((base.value or 1) / (other.value or 1))
    first, second = (error_of(result) for result in (base, other))
    if not (first and second):
        return math.exp(shift), None, None
    return _interval(shift, first**2 + second**2, min(base.rounds, other.rounds) - 1)


def of_verdicts(cases: Sequence[CaseVerdict]) -> Speeds:
    """Return each change as a ratio of speeds, where higher is faster."""
    rows, several_projects = [], len({case.project for case in cases}) > 1
    for case in sorted(
        cases, key=lambda case: (case.project, natural_order(case.title), case.node)
    ):
        value, *ends = (
            None if change is None else case.metric.merit(max(1 + change, 1e-9))
            for change in (case.change, case.low, case.high)
        )
        if value and case.metric.has_direction:
            low, high = sorted(filter(None, ends)) if all(ends) else (None, None)
            name = joined(several_projects and case.project, case.title, by=": ")
            details = "", case.doubtful, case.base, case.head, case.metric.unit
            rows.append(Speed(name, case.node, value, low, high, None, *details))
    return Speeds(rows)


def _mean_ratio(ratios: Sequence[float]) -> _Interval:
    """Return a geometric mean. Its interval shows how far the cases agree."""
    logs = list(map(math.log, ratios))
    if len(logs) < 3:
        return math.exp(fmean(logs)), None, None
    return _interval(fmean(logs), variance(logs) / len(logs), len(logs) - 1)


def _group_ratio(group: Sequence[float], others: Sequence[float]) -> _Interval:
    """Return the ratio of two groups' geometric means, with an interval over their members."""
    groups = [list(map(math.log, members)) for members in (group, others)]
    shift, fewest = fmean(groups[0]) - fmean(groups[1]), min(map(len, groups))
    if fewest < 2:
        return math.exp(shift), None, None
    return _interval(shift, sum(variance(logs) / len(logs) for logs in groups), fewest - 1)


def _interval(shift: float, square_error: float, freedom: int) -> _Interval:
    margin = t_quantile(freedom, 0.975) * math.sqrt(square_error)
    return math.exp(shift), math.exp(shift - margin), math.exp(min(shift + margin, 700))
