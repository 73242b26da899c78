"""A gate's job, round by round."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.projects.messages import Timing, Trouble, Wanted
from benchfleet.orchestrator.analysis.paired import pair_ratio
from benchfleet.orchestrator.gate import stages
from benchfleet.orchestrator.gate.hidden_costs import has_slow_first_call
from benchfleet.orchestrator.gate.pairing import HEAD
from benchfleet.orchestrator.records import GateTerms, Trial
from benchfleet.orchestrator.store import jobs, trials
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.jobs import Work

_ROUND_SECONDS, _ROUND_CASES = 15, 1000


def next_pairs(transaction: Transaction, work: Work) -> tuple[list[Wanted], float]:
    """The cases of the next round, and its length. None is left once the job is done."""
    terms, spent = _terms(work), trials.seconds_spent(transaction, work.job)
    found = {it.case: it for it in trials.of_job(transaction, work.job)}
    assert work.plan is not None
    if "suspects" not in work.plan:
        nodes = jobs.count_of_run(transaction, work.run)
        changed = stages.advance_glaring(list(found.values()), terms, nodes, spent)
        trials.save(transaction, work.job, changed)
        found |= {trial.case: trial for trial in changed}
        pairs = stages.glaring_pairs(list(found.values()), terms, spent)
        if pairs := pairs or stages.screening_pairs(list(found.values()), terms, spent):
            return _wanted(found, pairs), min(_ROUND_SECONDS, terms.budget / 4)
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
    return [
        Wanted((found[case].base, found[case].head), count, found[case].alone)
        for case, count in chosen
    ]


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
        return replace(trial, trouble=_without_ratio(trial, *min(values, key=min)))
    trial = replace(trial, base_values=(*trial.base_values, *(it[0] for it in values)))
    trial = _with_observations(trial, timing)
    if trial.alpha:
        return replace(trial, confirming=(*trial.confirming, *ratios))
    return replace(trial, screening=(*trial.screening, *ratios))


def _without_ratio(trial: Trial, base: float, head: float) -> Trouble:
    """A value of zero or less gives no ratio. Such a case still does not pass if it got worse."""
    reason = f"it went from {base:g} to {head:g} {trial.listed.unit}, which gives no ratio"
    worse = head > base if trial.better == "lower" else head < base
    return Trouble(HEAD, Status.SKIPPED, reason, unmeasured=worse)


def _with_observations(trial: Trial, timing: Timing) -> Trial:
    def on_both_sides(reading: str) -> Sequence[tuple[float, float]]:
        pairs = ([getattr(side, reading) or 0 for side in pair] for pair in timing.observations)
        return [(base, head) for base, head in pairs if min(base, head) > 0]

    warnings = (side.warning for pair in timing.observations for side in reversed(pair))
    trial = replace(
        trial,
        first_calls=(*trial.first_calls, *on_both_sides("first_call")),
        until_first_calls=(*trial.until_first_calls, *on_both_sides("until_first_call")),
        real_times=(*trial.real_times, *on_both_sides("real_time")),
        warning=trial.warning or next(filter(None, warnings), None),
    )
    if not (trial.alone or trial.alpha) and has_slow_first_call(trial):
        # Whichever case came first in a process paid for the others, so start again.
        return replace(trial, alone=True, first_calls=(), until_first_calls=())
    return trial


def _terms(work: Work) -> GateTerms:
    assert work.request.gate
    return work.request.gate
