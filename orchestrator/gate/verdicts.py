"""A gate's verdicts, from its stored pairs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.projects import config
from benchfleet.orchestrator.analysis.intervals import Verdict, judge
from benchfleet.orchestrator.analysis.paired import LEAST_PAIRS, Estimate
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.gate import stages
from benchfleet.orchestrator.gate.hidden_costs import hidden_costs
from benchfleet.orchestrator.history.judged import Comparison, Judged
from benchfleet.orchestrator.projects.recipes import may_match
from benchfleet.orchestrator.records import GateTerms, RunRecord, State, Trial
from benchfleet.orchestrator.store import jobs, nodes, results, trials
from benchfleet.orchestrator.store.database import Transaction

_PAID_BACK = 0.25  # The share of their time that later calls must have lost.
_DOUBLED = math.log(2)  # A case that seems this far past its threshold never passes in doubt.


def judge_gate(
    transaction: Transaction,
    run: RunRecord,
    patterns: Sequence[str] = (),
    threshold: float | None = None,
) -> Comparison:
    """Judge the pairs so far: all of them as asked then, or some cases, or at another threshold."""
    terms = run.request.gate
    assert terms
    cpus = trials.cpus_of_run(transaction, run.id)
    stored = [(job, trial) for job in run.jobs for trial in trials.of_job(transaction, job.id)]
    screening_alpha = None
    if threshold is not None and threshold != terms.threshold:
        terms = replace(terms, threshold=threshold)
        screening_alpha = stages.alpha_without_confirming(len(stored))
    cases = [
        replace(judge_trial(trial, terms, screening_alpha), node=job.node, **cpus.get(job.id, {}))
        for job, trial in stored
        if results.wanted(patterns, trial.case) or trial.listed.status.broken
    ]
    unmatched = results.unmatched(patterns, [case.case for case in cases])
    base, head = (source.title for source in run.request.sources)
    failure = f"Run {run.id} is {run.state}" if run.state != State.DONE else None
    return Comparison(
        cases,
        title=f"{run.project}, {head} against {base}",
        run=run.id,
        unfinished=failure and ": ".join(filter(None, (failure, run.reason))),
        failed=run.state == State.FAILED,
        unmatched=[] if failure else [*jobs.unmatched_patterns(transaction, run), *unmatched],
        left_out=_suites_left_out(transaction, run),
        strict=terms.strict,
    )


def _suites_left_out(transaction: Transaction, run: RunRecord) -> dict[str, str]:
    """Return the reason for each of head's suites that no node of the gate takes."""
    used = [nodes.get(transaction, job.node) for job in run.jobs]
    return {
        suite.name: f"it runs only on nodes that match {suite.on}"
        for suite in config.parse(run.request.sources[-1].config).suite
        if used and may_match(suite, run.request.patterns)
        if not any(all(term.holds(node) for term in selector.parse(suite.on)) for node in used)
    }


def check_complete(run: RunRecord, comparison: Comparison) -> None:
    """Raise unless the gate measured all that it was asked to."""
    if run.state == State.FAILED:
        raise BenchfleetError(f"run {run.id} failed: {run.reason}")
    if run.state != State.DONE:
        raise NothingToCompare(f"run {run.id} is {run.state}, so not all of it is measured")
    if comparison.unmatched:
        raise BadInput(f"no case matches {' '.join(comparison.unmatched)} (see: benchfleet cases)")


def judge_trial(trial: Trial, terms: GateTerms, screening_alpha: float | None = None) -> Judged:
    """Judge one case. With `screening_alpha`, screening alone can show a regression."""
    judged = Judged(trial.case, trial.listed.suite, "", trial.better, Verdict.INCONCLUSIVE)
    judged = replace(judged, unit=trial.listed.unit, threshold=terms.threshold_of(trial.case))
    if trouble := trial.trouble:
        reason, on_head = f"{trouble.status}: {trouble.reason}", trouble.side == 1
        if trouble.unmeasured:
            return replace(judged, verdict=Verdict.UNMEASURED, reason=trouble.reason)
        if on_head and trouble.status.broken:
            return replace(judged, verdict=Verdict.BROKEN, reason=reason, output=trouble.output)
        output = "" if on_head else trouble.output
        return replace(
            judged, reason=f"on {'head' if on_head else 'base'}, {reason}", output=output
        )
    if not trial.head:
        return replace(judged, verdict=Verdict.REMOVED, reason="only base has it")
    if not trial.base:
        return replace(judged, verdict=Verdict.NEW, reason="only head has it")
    if len(trial.screening) < LEAST_PAIRS and not stages.is_confirmed(trial):
        reason = "the budget ran out before it was screened"
        return replace(judged, verdict=Verdict.UNMEASURED, reason=reason)
    judged = replace(judged, base=median(trial.base_values), head=median(trial.head_values))
    judged = _with_hidden_costs(_from_pairs(judged, trial, screening_alpha), trial)
    if edited := _edited(trial):
        judged = _noting(replace(judged, edited=True), f"the benchmark was edited: {edited}")
    judged = _noting(judged, trial.warning)
    allowed = bool(terms.allow) and results.wanted(terms.allow, trial.case)
    if judged.verdict == Verdict.REGRESSED and allowed:
        return _noting(replace(judged, allowed=True), "allowed")
    return judged


def _noting(judged: Judged, note: str | None) -> Judged:
    return replace(judged, reason="; ".join(filter(None, (judged.reason, note))) or None)


def _edited(trial: Trial) -> str | None:
    """Say which parts of a benchmark's own definition differ between the sides."""
    assert trial.base and trial.head
    old, new = trial.base.sources, trial.head.sources
    differing = sorted(part for part in {*old, *new} if old.get(part) != new.get(part))
    return f"the sides differ in {', '.join(differing[:3])}" if differing else None


def _from_pairs(judged: Judged, trial: Trial, screening_alpha: float | None) -> Judged:
    confirmed, threshold = stages.is_confirmed(trial), judged.threshold or 0
    alpha = trial.alpha if confirmed and trial.alpha else stages.SCREENING_ALPHA
    estimate = Estimate.of(trial.confirming if confirmed else trial.screening)
    verdict, reason = judge(*estimate.interval(alpha), trial.better, threshold), None
    harm = estimate.centre if trial.better == "lower" else -estimate.centre
    if verdict == Verdict.REGRESSED and not confirmed:
        strict_interval = screening_alpha and estimate.interval(screening_alpha)
        if strict_interval and judge(*strict_interval, trial.better, threshold) == verdict:
            alpha, reason = screening_alpha or alpha, "judged on its screening pairs"
        else:
            cause = "this gate took no pairs" if screening_alpha else "the budget ran out"
            verdict, reason = Verdict.UNMEASURED, f"it looks slower, and {cause} to confirm it"
    elif verdict == Verdict.IMPROVED and not confirmed:
        reason = "seen in screening, and not confirmed on new pairs"
    elif verdict == Verdict.INCONCLUSIVE and harm > math.log1p(threshold) + _DOUBLED:
        verdict, reason = Verdict.UNMEASURED, "it looks far slower, but its pairs disagree"
    elif verdict == Verdict.INCONCLUSIVE:
        smallest = math.expm1(min(math.log1p(threshold) + estimate.reach(alpha), 700))
        reason = f"{estimate.pairs} pairs show only changes over {smallest:.1%}"
        if harm > estimate.reach(alpha):
            reason = f"slower, but too near the threshold of {threshold:.1%} to tell on which side"
    return _with_estimate(replace(judged, verdict=verdict, reason=reason), estimate, alpha)


def _with_estimate(judged: Judged, estimate: Estimate, alpha: float) -> Judged:
    low, high = estimate.interval(alpha)
    change = math.expm1(min(estimate.centre, 700))
    return replace(judged, change=change, low=low, high=high, pairs=estimate.pairs)


def _with_hidden_costs(judged: Judged, trial: Trial) -> Judged:
    """Add a warning for each hidden cost. One that has clearly grown decides the verdict."""
    if trial.alone and len(trial.first_calls) < LEAST_PAIRS:
        judged = _noting(judged, "a first call looked slower, and the budget ran out to check it")
    for cost in hidden_costs(trial, judged.threshold or 0):
        beyond = cost.estimate.centre - math.log1p(cost.threshold)
        low, high = cost.interval
        # A slower first call that makes the others faster is a cache, filled on purpose.
        paid_back = cost.name == "first call" and (judged.high or 0) < -_PAID_BACK
        grown = cost.counts and not paid_back and (low > cost.threshold or beyond > _DOUBLED)
        if grown and judged.verdict != Verdict.REGRESSED:
            judged = replace(
                judged,
                verdict=Verdict.REGRESSED if low > cost.threshold else Verdict.UNMEASURED,
                reason=f"these figures are its {cost.name}; its samples show {judged.change:+z.1%}",
                change=math.expm1(min(cost.estimate.centre, 700)),
                low=low,
                high=high,
                base=cost.base,
                head=cost.head,
                threshold=cost.threshold,
                pairs=cost.estimate.pairs,
                basis=cost.name,
            )
        judged = _noting(judged, cost.warning)
    return judged
