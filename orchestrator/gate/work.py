"""A gate's job, round by round."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchfleet.agent.formats.units import conversion
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.projects.messages import Listed, Timing, Trouble, Wanted
from benchfleet.orchestrator.analysis.paired import pair_ratio
from benchfleet.orchestrator.gate import stages
from benchfleet.orchestrator.records import GateTerms, Trial
from benchfleet.orchestrator.store import jobs, results, trials
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.jobs import Work

_ROUND_SECONDS, _ROUND_CASES = 15, 1000
BASE, HEAD = 0, 1


def open_trials(work: Work, sides: Sequence[Sequence[Listed]]) -> list[Trial]:
    """One for each case that the patterns and the shard take in."""
    base, head = ({it.name: it for it in side} for side in sides)
    troubled = {it.suite for side in sides for it in side if it.status.broken}
    found = []
    for name, case in sorted((base | head).items()):
        if case.status.broken:  # Whatever it hides may be wanted.
            if name in head:
                trouble = Trouble(HEAD, case.status, case.reason or "", case.output)
                found.append(Trial(name, None, case, trouble=trouble))
        elif results.wanted(work.request.patterns, name):
            found.append(_trial(base.get(name), head.get(name), sides, troubled))
    number, count = _terms(work).shard
    cases = [it for it in found if it.head is None or not it.head.status.broken]
    others = {it.case for it in cases} - {it.case for it in cases[number - 1 :: count]}
    return [it for it in found if it.case not in others]


def _trial(
    base: Listed | None, head: Listed | None, sides: Sequence[Sequence[Listed]], troubled: set[str]
) -> Trial:
    case = head or base
    assert case
    if base and head:
        if base.better != head.better or conversion(base.unit, head.unit) is None:
            reason = f"it is in {base.unit}, with {base.better} being better"
            return Trial(case.name, base, head, trouble=Trouble(BASE, Status.SKIPPED, reason))
        base = replace(base, unit=head.unit)
    elif case.suite in troubled:  # It is not known to be new, or removed.
        side = BASE if head else HEAD
        for other in sides[side]:
            if other.suite == case.suite and other.status.broken:
                trouble = Trouble(side, Status.SKIPPED, f"{other.name} fails: {other.reason}")
                return Trial(case.name, base, head, trouble=trouble)
    return Trial(case.name, base, head)


def next_pairs(transaction: Transaction, work: Work) -> tuple[list[Wanted], float]:
    """The cases of the next round, and its length. None is left once the job is done."""
    terms, spent = _terms(work), trials.seconds_spent(transaction, work.job)
    found = {it.case: it for it in trials.of_job(transaction, work.job)}
    assert work.plan is not None
    if "suspects" not in work.plan:
        if pairs := stages.screening_pairs(list(found.values()), terms, spent):
            return _wanted(found, pairs), min(_ROUND_SECONDS, terms.budget / 4)
        nodes = jobs.count_of_run(transaction, work.run)
        suspects, alpha = stages.confirming_pairs(list(found.values()), terms, nodes, spent)
        trials.save(transaction, work.job, [replace(found[it], alpha=alpha) for it in suspects])
        work = jobs.set_plan(transaction, work, {**work.plan, "suspects": list(suspects.items())})
        jobs.log(transaction, work.job, f"{len(found)} cases screened; {len(suspects)} suspects")
    assert work.plan is not None
    left = {
        case: count - len(found[case].confirming)
        for case, count in work.plan["suspects"]
        if count > len(found[case].confirming) and not found[case].trouble
    }
    seconds = min(_ROUND_SECONDS, terms.budget - spent)
    return _wanted(found, left) if seconds > 0 else [], seconds


def _wanted(found: Mapping[str, Trial], pairs: Mapping[str, int]) -> list[Wanted]:
    chosen = list(pairs.items())[:_ROUND_CASES]
    return [Wanted((found[case].base, found[case].head), count) for case, count in chosen]


def store_pairs(transaction: Transaction, work: Work, timings: Mapping[str, Timing]) -> None:
    earlier = [it for it in trials.of_job(transaction, work.job) if it.case in timings]
    trials.save(transaction, work.job, [absorb(it, timings[it.case]) for it in earlier])


def absorb(trial: Trial, timing: Timing) -> Trial:
    trial = replace(trial, trouble=timing.trouble, seconds=trial.seconds + timing.seconds)
    values = [[min(map(min, side)) for side in one] for one in timing.passes]
    trial = replace(trial, head_values=(*trial.head_values, *(it[-1] for it in values)))
    if not trial.base:
        return trial
    ratios = [ratio for one in timing.passes if (ratio := pair_ratio(*one)) is not None]
    if len(ratios) < len(values):
        return replace(trial, trouble=Trouble(HEAD, Status.SKIPPED, "a value of 0 gives no ratio"))
    trial = replace(trial, base_values=(*trial.base_values, *(it[0] for it in values)))
    if trial.alpha:
        return replace(trial, confirming=(*trial.confirming, *ratios))
    return replace(trial, screening=(*trial.screening, *ratios))


def _terms(work: Work) -> GateTerms:
    assert work.request.gate
    return work.request.gate
