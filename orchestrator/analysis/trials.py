"""Adds process pairs to a gate's trials, and judges them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import MEAN, TIME
from benchfleet.agent.projects.messages import CaseTiming, Failure
from benchfleet.orchestrator.analysis import paired, pass_rules, stages
from benchfleet.orchestrator.analysis.hidden_costs import has_slow_first_call, hidden_costs
from benchfleet.orchestrator.analysis.paired import MIN_PAIRS, Estimate, change_of, judge
from benchfleet.orchestrator.model.verdicts import HEAD, CaseVerdict, GateSettings, Trial, Verdict
from benchfleet.orchestrator.model.wording import joined, quantity

_PAID_BACK = 0.25  # A slower first call is a cache if later calls lost this share of their time.
_PASSING = (Verdict.UNCHANGED, Verdict.IMPROVED, Verdict.INCONCLUSIVE)


def add_pairs(trial: Trial, timing: CaseTiming) -> Trial:
    """Return a trial with the passes of one more round."""
    readings = [[side.readings[0] for side in sides] for sides in timing.passes]
    trial = replace(trial, failure=timing.failure, seconds=trial.seconds + timing.seconds)
    if lacking := next((pair for pair in readings if not all(own.turns for own in pair)), None):
        return _without_counter(trial, [bool(reading.turns) for reading in lacking])
    values = [[reading.value for reading in pair] for pair in readings]
    trial = replace(trial, head_values=(*trial.head_values, *(pair[-1] for pair in values)))
    if not trial.base:
        return trial
    ratios, without_ratio = [], []
    is_time = trial.metric.unit == TIME.unit  # A time of zero measures nothing.
    for pair, (base, head) in zip(readings, values, strict=True):
        if (ratio := paired.pair_ratio(*pair)) is not None:
            ratios.append(ratio)
        elif base == head and not is_time:
            ratios.append(0)
        else:
            without_ratio.append((base, head))
    if without_ratio:  # A case with a zero still does not pass if it got worse.
        base, head = max(without_ratio, key=lambda pair: trial.metric.harm(pair[1] - pair[0]))
        reason = f"it went from {base:g} to {head:g} {trial.metric.unit}, which gives no ratio"
        fails = trial.metric.harm(head - base) > 0 or (is_time and base > 0)
        return replace(trial, failure=Failure(HEAD, Status.SKIPPED, reason, unmeasured=fails))
    trial = replace(trial, base_values=(*trial.base_values, *(pair[0] for pair in values)))
    trial = _with_other_readings(trial, timing)
    if trial.alpha:
        return replace(trial, confirming=(*trial.confirming, *ratios))
    return replace(trial, screening=(*trial.screening, *ratios))


def _without_counter(trial: Trial, reported: list[bool]) -> Trial:
    """Return the trial of a counter that one side or both did not report."""
    if not (trial.head_values or any(reported)):
        return replace(trial, absent=True)
    if not trial.head_values and reported[-1]:
        return replace(trial, base=None)
    reason = f"it no longer reports {trial.metric.short_name}, or not in every process"
    return replace(trial, failure=Failure(HEAD, Status.SKIPPED, reason, unmeasured=True))


def _with_other_readings(trial: Trial, timing: CaseTiming) -> Trial:
    def on_both_sides(name: str) -> tuple[tuple[float, float], ...]:
        pairs = ([getattr(side, name) or 0 for side in sides] for sides in timing.passes)
        return tuple((base, head) for base, head in pairs if min(base, head) > 0)

    warnings = (side.reason for sides in timing.passes for side in reversed(sides))
    trial = replace(
        trial,
        first_calls=trial.first_calls + on_both_sides("first_call"),
        until_first_calls=trial.until_first_calls + on_both_sides("until_first_call"),
        real_times=trial.real_times + on_both_sides("real_time"),
        warning=trial.warning or next(filter(None, warnings), None),
    )
    if not (trial.alone or trial.alpha) and has_slow_first_call(trial):
        # Whichever case came first in a process paid for the others, so start again.
        return replace(trial, alone=True, first_calls=(), until_first_calls=())
    return trial


def judge_trials(
    trials: Sequence[Trial], settings: GateSettings, screening_alpha: float | None = None
) -> list[CaseVerdict]:
    """Judge one node's trials. A watched mean has no row of its own."""
    trials = [trial for trial in trials if not trial.unreached]
    means = {trial.case: trial for trial in trials if trial.watched}
    reported = {(trial.listed.suite, trial.metric) for trial in trials if not trial.absent}
    cases = []
    for trial in trials:
        if trial.absent and (trial.listed.suite, trial.metric) not in reported:
            reason = f"no case that was measured reports {trial.metric.short_name}"
            case = CaseVerdict(trial.case, trial.listed.suite, trial.metric, Verdict.UNMEASURED)
            cases.append(replace(case, reason=reason))
        elif not (trial.watched or trial.absent):
            case = judge_trial(trial, settings, screening_alpha)
            mean = means.get(trial.case) if trial.metric.is_first else None
            if mean and case.verdict in _PASSING and stages.can_be_watched(trial):
                case = _with_mean(case, mean, judge_trial(mean, settings, screening_alpha))
            cases.append(case)
    return cases


def _with_mean(case: CaseVerdict, watched: Trial, mean: CaseVerdict) -> CaseVerdict:
    """Let the mean of a case's calls decide its row, if that has grown and its time has not."""
    if mean.verdict == Verdict.BROKEN:
        return replace(case, verdict=mean.verdict, reason=mean.reason, output=mean.output)
    if stages.is_quiet(watched):
        return case
    if mean.change is None:
        why = "the budget ran out" if not watched.failure else mean.reason
        return replace(case, reason=joined(case.reason, f"its mean was not watched: {why}"))
    if mean.change <= (mean.threshold or 0):
        return case
    if mean.verdict != Verdict.REGRESSED and pass_rules.may_be_much_worse(case):
        return case  # The mean's wider threshold must not let it pass.
    note = f"these figures are the mean of its calls; its fastest show {case.change:+z.1%}"
    return replace(mean, metric=case.metric, basis=MEAN.name, reason=joined(note, mean.reason))


def judge_trial(
    trial: Trial, settings: GateSettings, screening_alpha: float | None = None
) -> CaseVerdict:
    """Judge one trial. With `screening_alpha`, screening alone can show a regression."""
    case = CaseVerdict(trial.case, trial.listed.suite, trial.metric, Verdict.INCONCLUSIVE)
    case = replace(case, threshold=trial.threshold(settings))
    if failure := trial.failure:
        reason, on_head = f"{failure.status}: {failure.reason}", failure.side == HEAD
        if failure.unmeasured:
            return replace(case, verdict=Verdict.UNMEASURED, reason=failure.reason)
        if on_head and failure.status.broken:
            return replace(case, verdict=Verdict.BROKEN, reason=reason, output=failure.output)
        case = replace(case, output="" if on_head else failure.output)
        reason = f"on {'head' if on_head else 'base'}, {reason}"
        if trial.base_values:  # It worked in earlier pairs, and they reached no verdict.
            return pass_rules.not_measured_on_head(case, reason)
        return replace(case, reason=reason)
    if not trial.head:
        if missing := trial.listed.missing:
            return pass_rules.not_measured_on_head(case, missing)
        return replace(case, verdict=Verdict.REMOVED, reason="only base has it")
    if not trial.base:
        return replace(case, verdict=Verdict.NEW, reason="only head has it")
    if not (stages.is_screened(trial) or stages.is_confirmed(trial)):
        reason = "the budget ran out before it was screened"
        return replace(case, verdict=Verdict.UNMEASURED, reason=reason)
    case = replace(case, base=median(trial.base_values), head=median(trial.head_values))
    case = _with_hidden_costs(_from_pairs(case, trial, screening_alpha), trial)
    edited = _edited_parts(trial.base.sources, trial.head.sources)
    edit = edited and f"the benchmark was edited: the sides differ in {', '.join(edited[:3])}"
    floor = trial.metric.floor
    floored = case.verdict == Verdict.REGRESSED and (case.base or 0) < floor
    small = floored and f"base counts as {quantity(floor, trial.metric.unit)} in the change"
    reason = joined(case.reason, edit, small, trial.note, trial.warning)
    return replace(case, reason=reason or None, edited=bool(edited))


def _edited_parts(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return the parts of a benchmark that differ, but for code that only moved."""
    moved = {*old.values()} & {*new.values()}
    on_one_side = (part for part in old.keys() ^ new.keys() if {**old, **new}[part] not in moved)
    return sorted([*on_one_side, *(part for part in old.keys() & new if old[part] != new[part])])


def _from_pairs(case: CaseVerdict, trial: Trial, screening_alpha: float | None) -> CaseVerdict:
    confirmed = stages.is_confirmed(trial)
    threshold, metric = case.threshold or 0, case.metric
    alpha = trial.alpha if confirmed and trial.alpha else stages.SCREENING_ALPHA
    estimate = Estimate.of(trial.confirming if confirmed else trial.screening)
    verdict, reason = judge(*estimate.interval(alpha), metric, threshold), None
    harm = metric.harm(estimate.centre)
    if verdict == Verdict.REGRESSED and not confirmed:
        strict = judge(*estimate.interval(screening_alpha or alpha), metric, threshold)
        if screening_alpha and strict == Verdict.REGRESSED:
            alpha, reason = screening_alpha, "judged on its screening pairs"
        else:
            cause = "this gate took no pairs" if screening_alpha else "the budget ran out"
            verdict, reason = Verdict.UNMEASURED, f"it looks worse, and {cause} to confirm it"
    elif verdict == Verdict.IMPROVED and not confirmed:
        reason = "seen in screening, and not confirmed on new pairs"
    elif verdict == Verdict.INCONCLUSIVE:
        smallest = change_of(math.log1p(threshold) + estimate.margin(alpha))
        reason = f"{estimate.pairs} pairs show only changes over {smallest:.1%}"
        if harm > estimate.margin(alpha):
            reason = f"worse, but too near the threshold of {threshold:.1%} to tell on which side"
    return _with_estimate(replace(case, verdict=verdict, reason=reason), estimate, alpha)


def _with_estimate(case: CaseVerdict, estimate: Estimate, alpha: float) -> CaseVerdict:
    (low, high), change = estimate.interval(alpha), change_of(estimate.centre)
    case = replace(case, change=change, low=low, high=high)
    return replace(case, pairs=estimate.pairs, confidence=1 - 2 * alpha)


def _with_hidden_costs(case: CaseVerdict, trial: Trial) -> CaseVerdict:
    """Add a warning for each hidden cost. One that has clearly grown decides the verdict."""
    if trial.alone and len(trial.first_calls) < MIN_PAIRS:
        unchecked = "a first call looked slower, and the budget ran out to check it"
        case = replace(case, reason=joined(case.reason, unchecked))
    for cost in hidden_costs(trial, case.threshold or 0):
        clear = cost.estimate.interval(cost.alpha)[0] > cost.threshold
        grown = clear or change_of(cost.estimate.centre) > pass_rules.most_doubt(cost.threshold)
        paid_back = cost.name == "first call" and (case.high or 0) < -_PAID_BACK
        if grown and cost.counts and not paid_back and case.verdict != Verdict.REGRESSED:
            reason = f"these figures are its {cost.name}; its samples show {case.change:+z.1%}"
            verdict = Verdict.REGRESSED if clear else Verdict.UNMEASURED
            case = replace(case, verdict=verdict, reason=reason, basis=cost.name)
            case = replace(case, base=cost.base, head=cost.head, threshold=cost.threshold)
            case = _with_estimate(case, cost.estimate, cost.alpha)
        case = replace(case, reason=joined(case.reason, cost.warning))
    return case
