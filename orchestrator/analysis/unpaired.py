"""Verdicts on results that were not measured in pairs, from the noise in their histories."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import takewhile
from statistics import median
from typing import NamedTuple

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import Metric
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.analysis.baselines import (
    ENOUGH_HISTORY,
    Baseline,
    Outliers,
    far_beyond,
    far_beyond_without_ratio,
)
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.paired import change_of, judge
from benchfleet.orchestrator.analysis.pass_rules import most_doubt
from benchfleet.orchestrator.analysis.standings import work_depends_on_machine
from benchfleet.orchestrator.model.intervals import MEDIAN_ERROR, error_of
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import History, Result, Series
from benchfleet.orchestrator.model.student import t_probability, t_quantile
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict
from benchfleet.orchestrator.model.wording import joined, quantity

Side = Sequence[Result]  # Oldest first.
Histories = Mapping[int, History]
Threshold = Callable[[str, Metric], float]  # Of a case and a metric.

_LEAST_RUN_NOISE = 0.01  # No machine repeats a whole run more closely.
_ALPHA = 0.05
_AT_ONCE = timedelta(hours=1)  # Results without a revision belong together within this time.


class _Before(NamedTuple):
    """A series' past, before the run that is judged."""

    trusted: Sequence[float]
    baseline: Baseline | None
    last_few: Sequence[float]  # With any that are zero or less.

    @classmethod
    def of(cls, past: History) -> "_Before":
        trusted, last_few = past.trusted().values, past.points[-ENOUGH_HISTORY:]
        return cls(trusted, Baseline.of(trusted), [point.value for point in last_few])


def _place(result: Result, *, across_cpus: bool) -> Hashable:
    return result.project, result.case, result.metric.name, None if across_cpus else result.node


def share_a_case(old: Side, new: Side, *, across_cpus: bool) -> bool:
    place = partial(_place, across_cpus=across_cpus)
    return not set(map(place, old)).isdisjoint(map(place, new))


def compare_sides(
    old: Side, new: Side, histories: Histories, threshold: Threshold, *, across_cpus: bool
) -> list[CaseVerdict]:
    """Judge each case of the new side against the old."""
    place = partial(_place, across_cpus=across_cpus)
    key: Callable[[Result], Hashable] = place if across_cpus else lambda result: result.series
    olds, news = grouped(old, key), grouped(new, key)
    only_old = {place(result): result for result in old if key(result) not in news}
    cases = []
    for name, after in news.items():
        if name in olds:
            case = _with_real_change(_compare(olds[name], after, histories, threshold, across_cpus))
            case = _with_zeros(case, olds[name][-1], after[-1])
            warning = olds[name][-1].warning or after[-1].warning
            reason = joined(case.reason, warning and f"doubtful: {warning}") or None
            cases.append(replace(case, reason=reason, doubtful=bool(warning)))
            continue
        other = only_old.pop(place(after[0]), None)
        if after[-1].status.broken:
            cases.append(_without_value(after[-1]))
        elif other:
            cases.append(verdict_on(after[0], Verdict.UNMEASURED, why_unlike(other, after[0])))
        else:
            cases.append(verdict_on(after[0], Verdict.NEW))
    cases += [verdict_on(result, Verdict.REMOVED) for result in only_old.values()]
    return _beyond_chance(cases) if across_cpus else cases


def _beyond_chance(cases: list[CaseVerdict]) -> list[CaseVerdict]:
    """Apply Benjamini and Hochberg's rule, so that equal machines do not differ by a stray case."""
    ranked = sorted(case.p_value for case in cases if case.p_value is not None)
    passing = (p for rank, p in enumerate(ranked, 1) if p <= _ALPHA * rank / len(ranked))
    largest = max(passing, default=0)
    reason = f"among {len(ranked)} cases, one may stray this far by chance"
    return [
        replace(case, verdict=Verdict.INCONCLUSIVE, reason=reason)
        if case.verdict in (Verdict.REGRESSED, Verdict.IMPROVED) and (case.p_value or 0) > largest
        else case
        for case in cases
    ]


def judge_run(
    sides: Sequence[Side], histories: Histories, threshold: Threshold
) -> list[CaseVerdict]:
    """Judge each series' results in one run against what came before. Others get `new`."""
    pasts = [_Before.of(earlier(histories[side[0].series], side)) for side in sides]
    outliers, cases = Outliers.of([past.baseline for past in pasts if past.baseline]), []
    for side, before in zip(sides, pasts, strict=True):
        limit = threshold(side[0].case, side[0].metric)
        # In a file of several revisions, the older ones must not hide what the newest did.
        newest = _of_newest_revision(side)
        case = _judge_results(newest, before, limit, outliers, len(sides))
        if len(newest) < len(side) and case.verdict == Verdict.INCONCLUSIVE:
            of_all = _judge_results(side, before, limit, outliers, len(sides))
            case = of_all if of_all.verdict == Verdict.REGRESSED else case
        if len(newest) < len(side) and case.verdict not in (Verdict.REGRESSED, Verdict.BROKEN):
            # Nor may a level from before the run, which those revisions have since left.
            before = _Before.of(_up_to(histories[side[0].series], newest))
            within = _judge_results(newest, before, limit, outliers, len(sides))
            is_worse = within.verdict in (Verdict.REGRESSED, Verdict.UNMEASURED)
            case = within if is_worse else case
        cases.append(case)
    return cases


def of_newest_revisions(run: Side) -> list[Result]:
    """Return what a run has of each series' newest revision. An import may hold a whole history."""
    of_series = grouped(run, lambda result: result.series).values()
    kept = {result.id for side in of_series for result in _of_newest_revision(side)}
    return [result for result in run if result.id in kept]


def _of_newest_revision(side: Side) -> Side:
    """Return the newest revision's results; or its failures, if any repetition failed."""
    newest = in_order(side)[-1]
    results = [result for result in side if is_of_the_same_code(result, newest)]
    return [result for result in results if result.status.broken] or results


def is_of_the_same_code(result: Result, latest: Result) -> bool:
    """Return whether two results of a run belong together. A file may hold a whole history."""
    at_once = latest.measured_at - result.measured_at < _AT_ONCE
    return result.revision == latest.revision and (bool(result.revision) or at_once)


def _judge_results(
    side: Side, before: _Before, threshold: float, outliers: Outliers, cases: int
) -> CaseVerdict:
    last = side[-1]
    has_no_ratio = before.last_few and median(before.last_few) <= 0 and not last.metric.floor
    if has_no_ratio and last.status == Status.OK:
        return _judge_by_difference(before.last_few, side, threshold, cases)
    if not (before.trusted or last.status.broken):
        return verdict_on(last, Verdict.NEW, "no history on this node")
    if problem := _unusable(side, was_positive=True):
        return problem
    if before.baseline:
        case = judge_against(before.baseline, side, threshold, outliers)
        if last.metric.floor and case.verdict in (Verdict.REGRESSED, Verdict.IMPROVED):
            base, head = median(before.last_few), median(result.value or 0 for result in side)
            if min(base, head) < last.metric.floor:
                return _with_real_change(replace(case, base=base, head=head))
        return case
    return _judge_on_little_history(before.trusted, side, cases)


def is_within_noise(case: CaseVerdict, threshold: Threshold) -> bool:
    """Return whether an undecided result looks like those of an unchanged series.

    On a noisy node no single result is shown to be within 2%, and yet its run has been judged.
    """
    if case.verdict != Verdict.INCONCLUSIVE or case.change is None or case.high is None:
        return False
    return case.metric.harm(case.change) < most_doubt(threshold(case.case, case.metric))


def _judge_by_difference(
    past: Sequence[float], side: Side, threshold: float, cases: int
) -> CaseVerdict:
    """Judge a series whose level gives no ratio, such as a count of errors that has been 0."""
    level, value = median(past), median(result.value or 0 for result in side)
    harm, worst = side[-1].metric.harm(value - level), max(abs(old - level) for old in past)
    if harm <= threshold * abs(level):
        return verdict_on(side[-1], Verdict.UNCHANGED)
    is_far_worse = harm > far_beyond_without_ratio(worst, level, cases)
    verdict = Verdict.UNMEASURED if is_far_worse else Verdict.INCONCLUSIVE
    return verdict_on(side[-1], verdict, _no_ratio(level, value))


def _no_ratio(before: float, after: float) -> str:
    return f"it went from {before:g} to {after:g}, which gives no ratio"


def _judge_on_little_history(past: Sequence[float], side: Side, cases: int) -> CaseVerdict:
    """Return no verdict. Yet a result far worse than the few before it does not pass."""
    level = math.log(median(past))
    shift, worst = _level(side) - level, max(abs(math.log(value) - level) for value in past)
    is_far_worse = side[-1].metric.harm(shift) > far_beyond(worst, cases)
    verdict = Verdict.UNMEASURED if is_far_worse else Verdict.INCONCLUSIVE
    reason = joined(is_far_worse and "it is far worse than before", _too_little(len(past)))
    return replace(verdict_on(side[-1], verdict, reason), change=change_of(shift))


def judge_against(
    baseline: Baseline, side: Side, threshold: float, outliers: Outliers
) -> CaseVerdict:
    """Judge results against a baseline. A lone one regresses only beyond the usual outliers."""
    count, shift = len(_values(side)), _level(side) - baseline.level
    error = math.hypot(_median_error(count), _median_error(baseline.level_points))
    threshold = side[-1].metric.threshold_at(math.exp(baseline.level), threshold)
    case = _estimated(side[-1], shift, baseline.sigma * error, baseline.freedom, threshold)
    by_chance = outliers.margin(baseline, count) * error
    margin = min(by_chance, far_beyond(baseline.worst_outlier, outliers.cases))
    clear = case.verdict != Verdict.INCONCLUSIVE and abs(shift) > margin
    if clear or case.verdict == Verdict.UNCHANGED:
        return case
    smallest = max(change_of(margin), threshold)
    reason = f"one run of this series shows only changes over {smallest:.0%}"
    return replace(case, verdict=Verdict.INCONCLUSIVE, reason=reason)


def verdict_on(result: Series, verdict: Verdict, reason: str | None = None) -> CaseVerdict:
    where = result.node, result.cpu, result.cpu_name
    case = CaseVerdict(result.case, result.suite, result.metric, verdict, reason, *where)
    return replace(case, project=result.project, params=result.params)


def why_unlike(old: Series, new: Series) -> str:
    """Say why two series of one case and node are not compared."""
    if _differ_in_statistic(old, new):
        what = f"one is the {old.statistic} of its times, and the other the {new.statistic}"
        return f"not compared: {what}"
    names = (side.cpu_name if old.cpu != new.cpu else side.device for side in (old, new))
    first, second = (name or "unknown hardware" for name in names)
    return f"not compared: measured on {first}, then on {second}"


def _differ_in_statistic(old: Series, new: Series) -> bool:
    return len({old.statistic, new.statistic} - {None}) > 1


def _compare(
    old: Side, new: Side, histories: Histories, threshold: Threshold, across_cpus: bool
) -> CaseVerdict:
    if _differ_in_statistic(old[-1], new[-1]):
        return verdict_on(new[-1], Verdict.UNMEASURED, why_unlike(old[-1], new[-1]))
    if problem := _unusable(new, was_positive=bool(_values(old))):
        return problem
    revisions = [short_revision(side[-1].revision) for side in (old, new)]
    if across_cpus and all(revisions) and old[-1].revision != new[-1].revision:
        what = f"one measured it at {revisions[0]}, and the other at {revisions[1]}"
        return verdict_on(new[-1], Verdict.UNMEASURED, f"not compared: {what}")
    if old[-1].value == 0 and not _values(old) and new[-1].metric.harm(1) > 0:
        return verdict_on(new[-1], Verdict.UNMEASURED, _no_ratio(0, median(_values(new))))
    if problem := _unusable(old):
        return verdict_on(new[-1], Verdict.INCONCLUSIVE, f"on the first side, {problem.reason}")
    before, after, shift = old[-1], new[-1], _level(new) - _level(old)
    by_rate = None
    grows = work_depends_on_machine(after.case)
    if across_cpus and (before.threads != after.threads or (grows and not after.threads)):
        units = (unit for unit, rate in before.rates.items() if rate > 0)
        if unit := next((unit for unit in units if after.rates.get(unit, 0) > 0), None):
            shift = math.log(before.rates[unit] / after.rates[unit])
            by_rate = "the change is in time for equal work" if grows else None
        elif grows:
            reason = "its work grows with the cores, and one side has no rate"
            return verdict_on(after, Verdict.INCONCLUSIVE, reason)
    pasts = {series: histories[series].trusted() for series in {before.series, after.series}}
    baselines = {series: Baseline.of(past.values) for series, past in pasts.items()}
    first, second = (_noise(side, baselines[side[-1].series]) for side in (old, new))
    base, head = (
        median(result.value or 0 for result in side if _values([result])) for side in (old, new)
    )
    if first and second:
        sigma, freedom = math.hypot(first[0], second[0]), min(first[1], second[1])
        if across_cpus:  # Welch and Satterthwaite's, since the two machines' noise is independent.
            terms = (error**4 / side_freedom for error, side_freedom, _ in (first, second))
            freedom = int(sigma**4 / sum(terms))
        least = after.metric.threshold_at(base, threshold(after.case, after.metric))
        case = _estimated(after, shift, sigma, freedom, least)
        p_value = 2 * t_probability(freedom, (math.log1p(least) - abs(shift)) / sigma)
        note = joined(first[2] or second[2], by_rate) or None
        return replace(case, base=base, head=head, reason=note, p_value=p_value)
    count = min(len(past.points) for past in pasts.values())
    case = verdict_on(after, Verdict.INCONCLUSIVE, joined(_too_little(count), by_rate))
    return replace(case, base=base, head=head, change=change_of(shift))


def _with_real_change(case: CaseVerdict) -> CaseVerdict:
    """Give small values their real ratio. They were judged as if they were the metric's floor."""
    base, head, metric = case.base or 0, case.head or 0, case.metric
    if not 0 <= min(base, head) < metric.floor or base == head:
        return case
    least = quantity(metric.least_change, metric.unit)
    small = abs(head - base) < metric.least_change and f"a change of under {least} does not count"
    change = head / base - 1 if base and head else None
    reason = joined(small, change is None and _no_ratio(base, head), case.reason) or None
    return replace(case, change=change, low=None, high=None, reason=reason)


def _with_zeros(case: CaseVerdict, before: Result, after: Result) -> CaseVerdict:
    """Give a case its two values where one of them is zero, and so there is no change to show."""
    if case.change is None and 0 in (before.value, after.value):
        return replace(case, base=before.value, head=after.value)
    return case


def _estimated(
    result: Result, shift: float, sigma: float, freedom: int, threshold: float
) -> CaseVerdict:
    """Return the verdict that a shift's 95% interval gives."""
    margin = t_quantile(freedom, 1 - _ALPHA / 2) * sigma
    low, high = change_of(shift - margin), change_of(shift + margin)
    case = verdict_on(result, judge(low, high, result.metric, threshold))
    return replace(case, change=change_of(shift), low=low, high=high, confidence=1 - _ALPHA)


def _noise(side: Side, baseline: Baseline | None) -> tuple[float, int, str | None] | None:
    """Return the standard error of a side's median, its degrees of freedom, and a caveat."""
    if baseline:
        return baseline.sigma * _median_error(len(_values(side))), baseline.freedom, None
    if (last := side[-1]).rounds >= 3 and (error := error_of(last)):
        sigma = max(error, _LEAST_RUN_NOISE)
        return sigma, last.rounds - 1, "little history: noise taken from the run's own rounds"
    return None


def earlier(history: History, side: Side) -> History:
    """Return what came before a run: in the history's own order if it is in it, else by time."""
    runs = [point.run for point in history.points]
    if side[0].run in runs:
        return replace(history, points=history.points[: runs.index(side[0].run)])
    points = [point for point in history.points if point.measured_at <= side[0].measured_at]
    return replace(history, points=points)


def _up_to(history: History, side: Side) -> History:
    """Return what lies before some results in a history, whichever run it is from."""
    ids = {result.id for result in side}
    return replace(
        history, points=list(takewhile(lambda point: point.result not in ids, history.points))
    )


def _unusable(side: Side, *, was_positive: bool = False) -> CaseVerdict | None:
    """Return why a side cannot be judged, if it cannot. A fall to 0 passes only if it is good."""
    if (last := side[-1]).status != Status.OK:
        return _without_value(last)
    if not _values(side):
        worse = was_positive and last.metric.harm(-1) > 0
        verdict = Verdict.UNMEASURED if worse else Verdict.INCONCLUSIVE
        return verdict_on(last, verdict, f"a value of {last.value:g} gives no ratio")
    return None


def _without_value(result: Result) -> CaseVerdict:
    verdict = Verdict.BROKEN if result.status.broken else Verdict.INCONCLUSIVE
    return verdict_on(result, verdict, joined(result.status, result.reason, by=": "))


def _values(side: Side) -> list[float]:
    values = (max(result.value, result.metric.floor) for result in side if result.value is not None)
    return [value for value in values if value > 0]


def _level(side: Side) -> float:
    return math.log(median(_values(side)))


def _too_little(count: int) -> str:
    return f"too little history to judge: {count} of {ENOUGH_HISTORY} results"


def _median_error(count: int) -> float:
    return min(1, MEDIAN_ERROR / math.sqrt(count))
