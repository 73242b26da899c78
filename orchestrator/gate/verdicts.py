"""A gate's verdicts, from its stored pairs."""

import math
from dataclasses import replace
from statistics import median

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.orchestrator.analysis.intervals import Verdict, judge
from benchfleet.orchestrator.analysis.paired import LEAST_PAIRS, Estimate
from benchfleet.orchestrator.gate.stages import LEAST_CONFIRMING, SCREENING_ALPHA
from benchfleet.orchestrator.history.judged import Comparison, Judged
from benchfleet.orchestrator.records import GateTerms, RunRecord, State, Trial
from benchfleet.orchestrator.store import jobs, results, trials
from benchfleet.orchestrator.store.database import Transaction


def judge_gate(transaction: Transaction, run: RunRecord) -> Comparison:
    """As far as it has got. See `check_complete`."""
    terms, cases = run.request.gate, []
    assert terms
    cpus = trials.cpus_of_run(transaction, run.id)
    for job in run.jobs:
        for trial in trials.of_job(transaction, job.id):
            judged = replace(judge_trial(trial, terms), node=job.node)
            cases.append(replace(judged, **cpus.get(job.id, {})))
    base, head = (source.title for source in run.request.sources)
    title = f"{run.project}, {head} against {base}"
    failure = f"Run {run.id} is {run.state}" if run.state != State.DONE else None
    failure = failure and ": ".join(filter(None, (failure, run.reason)))
    return Comparison(
        cases, title=title, run=run.id, unfinished=failure, failed=run.state == State.FAILED
    )


def check_complete(transaction: Transaction, run: RunRecord) -> None:
    """A gate that could not measure does not pass."""
    if run.state == State.FAILED:
        raise BenchfleetError(f"run {run.id} failed: {run.reason}")
    if run.state != State.DONE:
        raise NothingToCompare(f"run {run.id} is {run.state}, so not all of it is measured")
    if unmatched := jobs.unmatched_patterns(transaction, run):
        raise BadInput(f"no case matches {' '.join(unmatched)} (see: benchfleet cases)")


def judge_trial(trial: Trial, terms: GateTerms) -> Judged:
    judged = Judged(trial.case, trial.listed.suite, "", trial.better, Verdict.INCONCLUSIVE)
    judged = replace(judged, unit=trial.listed.unit, threshold=terms.threshold_of(trial.case))
    if trouble := trial.trouble:
        reason, on_head = f"{trouble.status}: {trouble.reason}", trouble.side == 1
        if on_head and trouble.status.broken:
            return replace(judged, verdict=Verdict.BROKEN, reason=reason, output=trouble.output)
        return replace(judged, reason=f"on {'head' if on_head else 'base'}, {reason}")
    if not (trial.base and trial.head):
        return replace(judged, verdict=Verdict.NEW if trial.head else Verdict.REMOVED)
    if len(trial.screening) < LEAST_PAIRS:
        reason = "the budget ran out before it was screened"
        return replace(judged, verdict=Verdict.UNMEASURED, reason=reason)
    judged = replace(judged, base=median(trial.base_values), head=median(trial.head_values))
    judged = _from_pairs(judged, trial)
    allowed = bool(terms.allow) and results.wanted(terms.allow, trial.case)
    if judged.verdict == Verdict.REGRESSED and allowed:
        return replace(judged, allowed=True, reason="allowed")
    return judged


def _from_pairs(judged: Judged, trial: Trial) -> Judged:
    confirmed, threshold = len(trial.confirming) >= LEAST_CONFIRMING, judged.threshold or 0
    alpha = trial.alpha if confirmed and trial.alpha else SCREENING_ALPHA
    estimate = Estimate.of(trial.confirming if confirmed else trial.screening)
    low, high = estimate.interval(alpha)
    verdict, reason = judge(low, high, trial.better, threshold), None
    if verdict == Verdict.REGRESSED and not confirmed:
        verdict, reason = (
            Verdict.UNMEASURED,
            "it looks slower, and the budget ran out to confirm it",
        )
    elif verdict == Verdict.IMPROVED and not confirmed:
        verdict = Verdict.UNCHANGED
    elif verdict == Verdict.INCONCLUSIVE:
        smallest = math.expm1(min(math.log1p(threshold) + estimate.reach(alpha), 700))
        reason = f"{estimate.pairs} pairs show only changes over {smallest:.1%}"
        if (low if trial.better == "lower" else -high) > 0:
            reason = f"slower, but too near the threshold of {threshold:.1%} to tell on which side"
    judged = replace(judged, change=math.expm1(min(estimate.centre, 700)), low=low, high=high)
    return replace(judged, verdict=verdict, reason=reason, pairs=estimate.pairs)
