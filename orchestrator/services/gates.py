"""Judging a stored gate, or another stored run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.analysis import judging, outcome, pass_rules
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.jobs.gate import Gate
from benchfleet.orchestrator.model.options import (
    JudgeOptions,
    is_wanted,
    unmatched,
)
from benchfleet.orchestrator.model.runs import GATE, PASSED, Run, RunState
from benchfleet.orchestrator.model.verdicts import Comparison, NotRun, Verdict
from benchfleet.orchestrator.model.wording import counted
from benchfleet.orchestrator.services import Service, reproduce
from benchfleet.orchestrator.services.runs import described
from benchfleet.orchestrator.store import explanations, jobs, nodes, runs, trials
from benchfleet.orchestrator.store.database import now

_UNREACHED = "--changed found that they use nothing that has changed"
_FAILING = (Verdict.BROKEN, Verdict.REGRESSED, Verdict.UNMEASURED)
_LATELY, _LATEST_GATES = timedelta(days=7), 20
# Judging reads every pair, and a finished gate's verdict never changes, so it is remembered.
_verdicts: dict[tuple[object, ...], str] = {}
_MOST_REMEMBERED = 10_000


class Gates(Service):
    def with_verdict(self, run: Run) -> Run:
        """Return a run with its verdict, if it is a gate that ran to its end."""
        if run.kind != GATE or run.state != RunState.DONE:
            return run
        if not (verdict := _verdicts.get(key := (self._database.url, run.id, run.created_at))):
            try:
                found = self.judge(run.id)
            except BadInput:  # Its request cannot be read, which its description says.
                return run
            in_words = found.verdict if found.verdict in _FAILING else Verdict.INCONCLUSIVE
            if len(_verdicts) >= _MOST_REMEMBERED:
                _verdicts.clear()
            verdict = _verdicts[key] = PASSED if found.passed else in_words
        return replace(run, verdict=verdict)

    def failed_lately(self) -> list[Run]:
        """Return those that failed among the last week's latest gates, newest first."""
        with self._database.reading() as transaction:
            found = runs.done_since(transaction, GATE, now(transaction) - _LATELY, _LATEST_GATES)
        judged = map(self.with_verdict, found)
        return [described(run) for run in judged if run.verdict not in (None, PASSED)]

    def judge(self, number: int, options: JudgeOptions | None = None) -> Comparison:
        """Judge a stored gate, as it was asked or by `options`; any other run by its history."""
        run, request = self._lab.runs.get(number), self._lab.runs.request_of(number)
        options = options or JudgeOptions()
        if not isinstance(request, Gate):
            return self._lab.comparisons.with_history(run, options)
        settings = replace(request.gate, strict=request.gate.strict or options.strict)
        with self._database.reading() as transaction:
            cpus = jobs.cpus(transaction, run.id)
            used = [nodes.get(transaction, job.node) for job in run.jobs]
            by_job = [(job, trials.of_job(transaction, job.id)) for job in run.jobs]
            lacking = request.unmatched_patterns(transaction, run.id)
            plans, explained = (
                jobs.plans(transaction, run.id),
                explanations.of_run(transaction, run.id),
            )
        settings = settings.with_threshold(options.threshold, options.metrics)
        cases, unreached = [], set[str]()
        for job, stored in by_job:
            skipped = (trial.case for trial in stored if trial.unreached)
            unreached |= {case for case in skipped if is_wanted(options.patterns, case)}
            cpu, name = cpus.get(job.id, (None, None))
            # What cannot be listed may hide a case.
            unlisted = {trial.case for trial in stored if trial.listed.may_hide_cases}
            judged = [judging.judged_again(trial, request.gate, settings) for trial in stored]
            for case in judging.verdicts(judged):
                if is_wanted(options.patterns, case.case) or case.case in unlisted:
                    cases.append(replace(case, node=job.node, cpu=cpu, cpu_name=name))
        cases = outcome.of_metrics(cases, options.metrics)
        if run.kind == GATE:  # A search for a culprit acts on the statistics' own verdicts.
            allowed = (*settings.allow, *options.allow)
            cases = pass_rules.apply(cases, replace(settings, allow=allowed))
        names = {trial.case for _, stored in by_job for trial in stored if not trial.absent}
        lacking = {**lacking, **unmatched(options.patterns, names | {case.case for case in cases})}
        unreached -= {case.case for case in cases}  # Another node may have measured it.
        left_out = {
            suite.name: f"it runs only on nodes that match {suite.on}"
            for suite in request.suites(request.sources[-1])
            if used and not any(selector.fits(suite.on, node) for node in used)
        }
        for plan in plans:
            left_out |= {f"the metric {name}": why for name, why in plan.get("lacking", {}).items()}
            if unseen := plan.get("unseen"):
                left_out["the search for changed functions that no case ran"] = unseen
        if settings.changed:
            doubts = {
                f"; all others were measured, since {plan['doubt']}"
                for plan in plans
                if plan.get("doubt")
            }
            left_out = {
                counted(len(unreached), "case"): _UNREACHED + "".join(sorted(doubts))
            } | left_out
        found = outcome.conclude(
            cases, run, lacking, strict=settings.strict, unreached=len(unreached)
        )
        base, head = (source.title for source in request.sources)
        title = f"{run.project}, {head} against {base}"
        shown = {case.case for case in cases}
        found = replace(found, explanations=[why for why in explained if why.case in shown])
        if cases or not lacking:  # A mistyped pattern is not worth repeating.
            command = reproduce.of_gate(request, settings, found, () if run.local else used)
            found = replace(found, reproduce=command)
        return replace(found, left_out=left_out, title=title, run=run.id, not_run=_not_run(plans))


def _not_run(plans: Sequence[Mapping[str, Any]]) -> list[NotRun]:
    """Return the changed functions that no node ran. Those that a level would run come first."""
    ran, levels = {name for plan in plans for name in plan.get("ran", ())}, dict[str, str | None]()
    for name, level in (pair for plan in plans for pair in plan.get("not_run", {}).items()):
        levels[name] = levels.get(name) or level
    found = (NotRun(name, level) for name, level in levels.items() if name not in ran)
    return sorted(found, key=lambda missed: (not missed.level, missed.function))
