"""Ranks machines in each kind of work.

Two ranked machines always stand to each other as they would with no other machine in the lab.
That holds because a ranking takes the latest revision that any two machines share, and a set of
cases that is either fixed or all that any two share, and ranks only the machines that have them.
That may leave out most machines, or the fastest. A second, wider ranking then stands beside it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import geometric_mean, median

from benchfleet.agent.machine.model import is_emulated
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import short_revision
from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from benchfleet.orchestrator.analysis.ranked_cases import (
    Code,
    built_in_cases,
    code_of,
    in_scope,
    is_built_in,
    unlike_kernels,
    work_of,
)
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.speeds import Scope, Standing
from benchfleet.orchestrator.model.wording import counted, joined, name_some, natural_order

_SAME_WORK = 0.01  # A file may have rounded a rate or a time.
_EARLIER_REVISIONS = 3  # A wider ranking is looked for at so many.

_Speeds = Mapping[str, Mapping[str, float]]  # By case, then by node.


def standings(aligned: Iterable[Result], scope: Scope) -> list[Standing]:
    """Rank each kind of work, the built-in ones first, if two machines have results of it.

    The results are as `shared_revisions.align` gives them, with the latest revision last.
    """
    by_work = defaultdict(list)
    for result in (result for result in aligned if not is_emulated(result.cpu_name)):
        by_work[result.project != BUILT_IN, work_of(result)].append(result)
    found = (_standing(work, results, scope) for (_, work), results in sorted(by_work.items()))
    return [standing for standing in found if standing]


def wider_standing(
    strict: Standing, aligned: Sequence[Result], results_at: Callable[[str], Sequence[Result]]
) -> Standing | None:
    """Rank more machines than `strict` does, at an earlier revision or on fewer cases.

    There is no need to, unless `strict` leaves out half of the machines, or the fastest one.
    The results are those of its kind of work.
    """
    left_out = {(row.node, row.revision) for row in aligned if row.node in strict.unranked}
    behind = Counter(name for _, name in sorted(left_out, key=str) if name != strict.revision)
    earlier = (results_at(name) for name, _ in behind.most_common(_EARLIER_REVISIONS) if name)
    ranks_few, found = len(strict.scores) <= len(strict.unranked), []
    for results in filter(None, (aligned, *earlier)):
        wider = _standing(strict.work, results, strict.scope, _cases_of_all)
        if wider and (added := wider.scores.keys() - strict.scores.keys()):
            found += [wider] if ranks_few or added.issuperset(wider.leaders) else []
    if not found:
        return None
    widest = max(found, key=lambda standing: len(standing.scores))
    at = widest.revision != strict.revision and f"at {short_revision(widest.revision)}"
    on = widest.cases != strict.cases and f"on {counted(len(widest.cases), 'common case')}"
    return replace(widest, variant=joined(at, on, by=" "))


def _cases_of_any_two(speeds: _Speeds) -> list[str]:
    return [case for case, by_node in speeds.items() if len(by_node) > 1]


def _cases_of_all(speeds: _Speeds) -> list[str]:
    """Return the cases that all machines have, but for those with under half the usual number."""
    shared = _cases_of_any_two(speeds)
    counts = Counter(node for case in shared for node in speeds[case])
    least = median(counts.values() or [0]) / 2
    nodes = {node for node, count in counts.items() if count >= least}
    return [case for case in shared if nodes <= speeds[case].keys()]


def _standing(
    work: str,
    results: Sequence[Result],
    scope: Scope,
    choose_cases: Callable[[_Speeds], list[str]] = _cases_of_any_two,
) -> Standing | None:
    first = results[0]
    fixed = built_in_cases(first, scope) if is_built_in(first) else None
    if fixed == [] or all(result.node == first.node for result in results):
        return None
    relevant = [row for row in results if (row.case in fixed if fixed else in_scope(row, scope))]
    code = _latest_shared_code(relevant)
    by_case: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in relevant:
        if code in (None, code_of(result)):
            by_case[result.case][result.node] = result
    speeds = {case: comparable_speeds(by_node) for case, by_node in by_case.items()}
    cases = fixed or sorted(choose_cases(speeds), key=natural_order)
    by_node: dict[str, dict[str, Result]] = {result.node: {} for result in results}
    for result in relevant:
        by_node[result.node][result.case] = result
    ranked, unranked = {}, {}
    for node, measured in sorted(by_node.items()):
        lacking = [case for case in cases if node not in speeds.get(case, ())]
        if lacking or not (cases and code):
            unranked[node] = _why_unranked(lacking, cases, measured, code)
        else:
            ranked[node] = [speeds[case][node] for case in cases]
    used = [by_node[node][case] for node in ranked for case in cases]
    on_all_cores = [result for result in used if result.params.get("threads") == "all"]
    on_all_cores.sort(key=lambda result: -(result.threads or 0))  # A node's fewest are kept.
    return Standing(
        work,
        scope,
        None if fixed else first.project,
        cases,
        code[0] if code else None,
        ranked,
        _scores(ranked),
        unranked,
        frozenset(result.node for result in used if result.warning),
        {result.node: result.threads for result in on_all_cores if result.threads},
        unlike_kernels(used),
    )


def _latest_shared_code(results: Sequence[Result]) -> Code | None:
    holders = Counter((result.case, code_of(result)) for result in results)
    shared = (row for row in reversed(results) if holders[row.case, code_of(row)] > 1)
    return next(map(code_of, shared), None)


def _scores(speeds: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Return each node's mean over the median node's, the fastest first. One alone has none."""
    means = {node: geometric_mean(values) for node, values in speeds.items()}
    order = sorted(means, key=lambda node: (-means[node], node))
    return {node: means[node] / means[order[len(order) // 2]] for node in order if order[1:]}


def _why_unranked(
    lacking: Sequence[str], cases: Sequence[str], measured: Mapping[str, Result], code: Code | None
) -> str:
    def named(some: Sequence[str]) -> str:
        return "all of them" if len(some) == len(cases) > 1 else name_some(some)

    present = [measured[case] for case in lacking or measured if case in measured]
    if not code and (revisions := {row.revision for row in present if row.revision}):
        names = name_some(sorted(map(short_revision, revisions)))
        return f"no other machine has these cases at revision {names}"
    if code and any(code_of(result) != code for result in present):
        revision, is_dirty = code
        name = f"revision {short_revision(revision)}" if revision else "the others' code"
        return f"no results of {name}{' with the same changes' * is_dirty}"
    if broken := [result.case for result in present if result.status.broken]:
        return f"broken on {named(broken)}"
    if absent := [case for case in lacking if case not in measured]:
        return f"missing {named(absent)}"
    if skipped := [result.case for result in present if result.status != Status.OK]:
        return f"skipped {named(skipped)}"
    if lacking:
        return f"no comparable value for {named(lacking)}"
    return "no other machine has a value for these cases at the same revision"


def comparable_speeds(results: Mapping[str, Result]) -> dict[str, float]:
    """Return a speed for each result of one case, all on one scale on which higher is faster.

    That comes from its value, or from its rate where the machines did different amounts of work.
    A least time is not set against a mean, so only the commonest statistic gets a speed.
    """
    statistics = Counter(result.statistic for result in results.values() if result.statistic)
    usual = max(sorted(statistics), key=statistics.__getitem__, default=None)
    values = {
        node: result.value
        for node, result in results.items()
        if result.value and result.value > 0 and result.statistic in (None, usual)
    }
    first = next(iter(results.values()))
    if not values or not first.metric.has_direction:
        return {}
    if len({results[node].threads or node for node in values}) > 1:
        rates = _rates({node: results[node] for node in values})
        work = [rate * values[node] for node, rate in rates.items()]
        unequal = work and not math.isclose(min(work), max(work), rel_tol=_SAME_WORK)
        if unequal or work_depends_on_machine(first.case):
            return rates
    return {node: first.metric.merit(value) for node, value in values.items()}


def _rates(results: Mapping[str, Result]) -> dict[str, float]:
    """Return the rates in the unit that most of the results have."""
    units = Counter(unit for row in results.values() for unit in row.rates if row.rates[unit] > 0)
    unit = max(units, key=units.__getitem__, default="")
    return {node: rate for node, row in results.items() if (rate := row.rates.get(unit, 0)) > 0}


@lru_cache(maxsize=4096)
def work_depends_on_machine(name: str) -> bool:
    """Return whether a call of this case does more work on a machine with more cores."""
    try:
        case = catalog.parse(name) if "/threads=all" in name else None
    except BadCase:
        return False
    return bool(case and catalog.cost(case, 1).work != catalog.cost(case, 2).work)
