"""Judges a gate's trial on the pairs that it has so far, and says what it still needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from benchfleet.agent.metrics import MEAN
from benchfleet.orchestrator.analysis import hidden_costs, pass_rules
from benchfleet.orchestrator.analysis.findings import UNCONFIRMED, tested, with_figures
from benchfleet.orchestrator.analysis.lanes import differs_in_lanes, looks_worse_alone
from benchfleet.orchestrator.analysis.sequential import FALSE_FAILURES
from benchfleet.orchestrator.model.verdicts import (
    HEAD,
    CaseVerdict,
    GateSettings,
    Pair,
    Trial,
    Verdict,
)
from benchfleet.orchestrator.model.wording import joined, quantity

SLOW_PROCESSES = "slow processes"

# A trial's error rate is shared by its samples, its slow processes and three hidden costs.
_SAMPLES_SHARE, _OTHER_SHARE = 0.8, 0.05
_FAR = 3  # A process that is this many times past the threshold is no ordinary noise.
_RARE = 30  # A slow process among so many pairs does not hold its case open.
_DECIDED = (Verdict.REGRESSED, Verdict.IMPROVED, Verdict.UNCHANGED)


@dataclass(frozen=True)
class Judgement:
    case: CaseVerdict
    decided: bool = True
    # What the next two replicates of an undecided trial need.
    alone: bool = True
    isolated: bool = False
    means: int = 0

    def applied_to(self, trial: Trial) -> Trial:
        return replace(trial, verdict=self.case, decided=self.decided)


def with_verdict(trial: Trial, settings: GateSettings) -> Trial:
    return judge_trial(trial, settings).applied_to(trial)


def judged_again(trial: Trial, asked: GateSettings, settings: GateSettings) -> Trial:
    """Return a stored trial under other settings. At the threshold asked, its verdict stands."""
    metrics = (trial.metric, MEAN) if trial.watch_mean else (trial.metric,)
    is_same = all(
        asked.threshold_of(trial.case, metric) == settings.threshold_of(trial.case, metric)
        for metric in metrics
    )
    return trial if is_same else with_verdict(trial, settings)


def verdicts(trials: Sequence[Trial]) -> list[CaseVerdict]:
    """Return the rows of one node's trials. A counter has one only if no case reports it."""
    trials = [trial for trial in trials if not trial.unreached]
    reported = {(trial.listed.suite, trial.metric) for trial in trials if not trial.absent}
    return [
        trial.verdict
        for trial in trials
        if trial.verdict and not (trial.absent and (trial.listed.suite, trial.metric) in reported)
    ]


def judge_trial(trial: Trial, settings: GateSettings) -> Judgement:
    case = CaseVerdict(trial.case, trial.listed.suite, trial.metric, Verdict.UNMEASURED)
    case = replace(case, isa=trial.listed.level, variant=trial.listed.variant or None)
    case = replace(case, threshold=trial.threshold(settings))
    if without_pairs := _without_pairs(case, trial):
        is_due = trial.head and not (trial.has_run or trial.failure or trial.absent)
        return Judgement(without_pairs, decided=not is_due or trial.unreached)
    base, head = hidden_costs.medians([pair.figures for pair in trial.pairs])
    case = replace(case, base=base, head=head)
    case, alone = _by_samples(case, trial)
    case = _with_slow_processes(case, trial)
    is_clear = case.verdict in _DECIDED and not case.reason
    isolated, means = False, 0
    if not _looks_plainly_worse(case):  # Else a closer look would only find the same.
        isolated = hidden_costs.needs_isolating(trial, settings)
        means = hidden_costs.means_wanted(trial, settings)
        case = replace(
            case, reason=joined(case.reason, *_unchecked(trial, isolated, means)) or None
        )
    case = _with_hidden_costs(case, trial, settings)
    case = _with_lone_look(case, trial, settings) if means else case
    is_passing = is_clear and case.verdict in _DECIDED and not (isolated or means)
    decided = is_passing or case.verdict == Verdict.REGRESSED
    # In a lane, a garbage collector has no other core, and adds more to a mean than it does alone.
    alone = alone or trial.exclusive or means > 1
    return Judgement(_with_notes(case, trial), decided, alone, isolated, means)


def is_far_past(pair: Pair, case: CaseVerdict) -> bool:
    return case.metric.harm(pair.ratio) > math.log(_FAR * (1 + (case.threshold or 0)))


def _looks_plainly_worse(case: CaseVerdict) -> bool:
    harm = case.metric.harm(case.change or 0)
    return case.verdict == Verdict.REGRESSED or harm > 2 * (case.threshold or 0)


def _without_pairs(case: CaseVerdict, trial: Trial) -> CaseVerdict | None:
    """Return the verdict on a trial whose pairs, if it has any, do not matter."""
    if failure := trial.failure:
        reason, on_head = f"{failure.status}: {failure.reason}", failure.side == HEAD
        if failure.unmeasured:
            return replace(case, reason=failure.reason)
        if on_head and failure.status.broken:
            return replace(case, verdict=Verdict.BROKEN, reason=reason, output=failure.output)
        case = replace(case, output="" if on_head else failure.output)
        reason = f"on {'head' if on_head else 'base'}, {reason}"
        if trial.pairs:  # It worked in earlier pairs, and they reached no verdict.
            return pass_rules.not_measured_on_head(case, reason)
        return replace(case, verdict=Verdict.INCONCLUSIVE, reason=reason)
    if trial.absent:
        return replace(case, reason=f"no case that was measured reports {trial.metric.short_name}")
    if not trial.head:
        if missing := trial.listed.missing:
            return pass_rules.not_measured_on_head(case, missing)
        return replace(case, verdict=Verdict.REMOVED, reason="only base has it")
    if not trial.base:
        return replace(case, verdict=Verdict.NEW, reason="only head has it")
    return None if trial.pairs else replace(case, reason="the budget ran out before its turn")


def _by_samples(case: CaseVerdict, trial: Trial) -> tuple[CaseVerdict, bool]:
    """Return the samples' verdict, and whether the case has to run alone.

    The pairs that ran alone must lean the same way; and if lanes clearly change the case, they
    must reach that verdict by themselves.
    """
    error, threshold = _SAMPLES_SHARE * FALSE_FAILURES / trial.tests, case.threshold or 0
    case = tested(case, [pair.ratio for pair in trial.pairs], error)
    differs, is_worse = differs_in_lanes(trial, threshold), case.verdict == Verdict.REGRESSED
    if case.verdict not in _DECIDED or not any(pair.shared for pair in trial.pairs):
        return case, differs
    if not differs and looks_worse_alone(trial, threshold) == is_worse:
        return case, False
    alone = tested(case, [pair.ratio for pair in trial.pairs if not pair.shared], error)
    if alone.verdict in _DECIDED and (alone.verdict == Verdict.REGRESSED) == is_worse:
        return alone, True
    reason = "it behaves differently beside other cases, and too few pairs ran alone"
    verdict = (
        Verdict.UNMEASURED if is_worse or _looks_plainly_worse(alone) else Verdict.INCONCLUSIVE
    )
    return replace(case, verdict=verdict, reason=reason), True


def _with_slow_processes(case: CaseVerdict, trial: Trial) -> CaseVerdict:
    """Signs test the median, and would clear a head of which one process in ten is far slower."""
    lowest = math.log((1 + (case.threshold or 0)) / _FAR)
    slow = [pair for pair in trial.pairs if is_far_past(pair, case)]
    far = [
        pair
        for pair in trial.pairs
        if is_far_past(pair, case) or case.metric.harm(pair.ratio) < lowest
    ]
    excess = 2 * len(slow) - len(far)
    is_failing = case.verdict in (Verdict.REGRESSED, Verdict.UNMEASURED)
    if is_failing or excess * _RARE <= len(trial.pairs):
        return case
    reason = f"head was over {_FAR} times worse in {len(slow)} of {len(trial.pairs)} pairs"
    if excess == 1:
        return replace(case, verdict=Verdict.INCONCLUSIVE, reason=reason)
    found = tested(case, [pair.ratio for pair in far], _OTHER_SHARE * FALSE_FAILURES / trial.tests)
    if found.verdict != Verdict.REGRESSED:
        return replace(case, verdict=Verdict.UNMEASURED, reason=reason)
    base, head = hidden_costs.medians([pair.figures for pair in slow])
    reason = f"{reason}, and these figures are of those"
    return replace(found, basis=SLOW_PROCESSES, base=base, head=head, reason=reason)


def _with_hidden_costs(case: CaseVerdict, trial: Trial, settings: GateSettings) -> CaseVerdict:
    """Add each hidden cost's warning. One that looks worse gives the row its figures."""
    samples, warnings = case, []
    for cost in hidden_costs.hidden_costs(trial, settings):
        warnings.append(cost.warning)
        if not cost.looks_worse:
            continue
        if case.verdict == Verdict.REGRESSED:
            if cost.change > _FAR * (case.change or 0):  # Else the row's figure says enough.
                warnings.append(f"its {cost.name} shows {cost.change:+.0%}")
            continue
        base, head = hidden_costs.medians(cost.readings)
        found = replace(samples, basis=cost.name, base=base, head=head, threshold=cost.threshold)
        found = tested(found, cost.ratios, _OTHER_SHARE * FALSE_FAILURES / trial.tests)
        # Its wider threshold must not let a case pass whose samples may be much worse.
        is_failing = case.verdict == Verdict.UNMEASURED or pass_rules.may_be_much_worse(case)
        if found.verdict == Verdict.REGRESSED or not is_failing:
            what = "the mean of its calls" if cost.name == MEAN.name else f"its {cost.name}"
            note = f"these figures are {what}; its fastest calls show {samples.change:+z.1%}"
            case = replace(found, reason=joined(note, found.reason))
    return replace(case, reason=joined(case.reason, *warnings) or None)


def _with_lone_look(case: CaseVerdict, trial: Trial, settings: GateSettings) -> CaseVerdict:
    """One pair convicts nothing, but a case whose mean looked worse in it must not pass."""
    look = hidden_costs.worse_lone_look(trial, settings)
    if not look or case.verdict in (Verdict.REGRESSED, Verdict.UNMEASURED):
        return case
    ((base, head),) = look.readings
    reason = f"the mean of its calls looked this much worse in one pair, and {UNCONFIRMED}"
    case = replace(case, verdict=Verdict.UNMEASURED, reason=joined(reason, case.reason))
    case = replace(case, basis=look.name, threshold=look.threshold, base=base, head=head, pairs=1)
    return replace(case, change=head / base - 1, low=None, high=None, confidence=None)


def _unchecked(trial: Trial, isolated: bool, means: int) -> list[str]:
    """Return what a reader has to know if the gate ends now."""
    notes = []
    if isolated and not any(pair.isolated for pair in trial.pairs):
        notes.append("a first call looked slower, and the gate ended before checking it")
    if means == 1:
        notes.append("the gate ended before watching its mean")
    return notes


def _with_notes(case: CaseVerdict, trial: Trial) -> CaseVerdict:
    assert trial.base and trial.head
    edited = _edited_parts(trial.base.sources, trial.head.sources)
    edit = edited and f"the benchmark was edited: the sides differ in {', '.join(edited[:3])}"
    small, floor = None, trial.metric.floor
    if case.basis == "samples" and min(case.base or 0, case.head or 0) < floor:
        values = [pair.values for pair in trial.pairs]
        if min(map(min, values)) > 0:  # The floor is for the verdict, and the figures do without.
            case = with_figures(case, [math.log(head / base) for base, head in values])
        elif case.verdict == Verdict.REGRESSED:
            small = f"base counts as {quantity(floor, trial.metric.unit)} in the change"
    reason = joined(case.reason, edit, small, trial.note, trial.warning)
    return replace(case, reason=reason or None, edited=bool(edited))


def _edited_parts(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return the parts of a benchmark that differ, but for code that only moved."""
    moved = {*old.values()} & {*new.values()}
    on_one_side = (part for part in old.keys() ^ new.keys() if {**old, **new}[part] not in moved)
    return sorted([*on_one_side, *(part for part in old.keys() & new if old[part] != new[part])])
