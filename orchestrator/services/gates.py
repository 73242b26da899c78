"""Gating a change in process pairs, and judging a stored run."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.projects import config
from benchfleet.orchestrator.analysis import judging, outcome, pass_rules
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.jobs.gate import Gate
from benchfleet.orchestrator.model.options import GateOptions, Place, is_wanted, unmatched
from benchfleet.orchestrator.model.runs import GATE, PASSED, Run, RunState, Source, Tell, Watch
from benchfleet.orchestrator.model.verdicts import Comparison, GateSettings, Verdict
from benchfleet.orchestrator.model.wording import counted
from benchfleet.orchestrator.services import Service, reproduce
from benchfleet.orchestrator.services.runs import described
from benchfleet.orchestrator.services.sources.checkout import Checkout, Packed
from benchfleet.orchestrator.store import explanations, jobs, nodes, runs, trials
from benchfleet.orchestrator.store.database import now

_UNREACHED = "--changed found that they use nothing that has changed"
_FAILING = (Verdict.BROKEN, Verdict.REGRESSED, Verdict.UNMEASURED)
_LATELY, _LATEST_GATES = timedelta(days=7), 20
# Judging reads every pair, and a finished gate's verdict never changes, so it is remembered.
_verdicts: dict[tuple[object, ...], str] = {}
_MOST_REMEMBERED = 10_000


def settings_of(base: Source, given: GateOptions) -> GateSettings:
    """Return base's `[gate]` with the options over it, so a change cannot loosen its own check."""
    table = config.parse(base.config).gate
    on, allow = given.on or tuple(table.on), (*table.allow, *given.allow)
    return GateSettings(
        table.threshold,
        tuple(table.thresholds.items()),
        on,
        allow,
        budget=given.budget or table.budget,
        shard=given.shard,
        strict=given.strict,
        explain=table.explain if given.explain is None else given.explain,
        changed=given.changed,
    ).with_threshold(given.threshold, given.metrics)


class Gates(Service):
    def measure(
        self,
        folder: Path,
        ends: tuple[str, str | None],
        options: GateOptions,
        place: Place,
        watch: Watch,
        tell: Tell,
    ) -> Comparison:
        """Measure head, or the working tree, against its merge base with base."""
        checkout = Checkout(folder)
        old, new = sides = checkout.fork_and_head(*ends)
        if old.source.revision == new.source.revision and not new.source.dirty:
            tell(f"Head has no commit that {ends[0]} lacks, so both sides are the same revision.")
        settings = settings_of(old.source, options)
        request = self.request(Gate, checkout, sides, options, settings, place)
        found = self.judge(self._lab.runs.carry_out(request, place, watch).id)
        return self._lab.explanations.of_regressions(request, found, place, watch, tell)

    def submit(self, sources: tuple[Source, Source], options: GateOptions) -> Run:
        """Queue a gate of two snapshots, for a caller who does not stay to attend it."""
        project, settings = (
            config.parse(sources[1].config).project,
            settings_of(sources[0], options),
        )
        gate = Gate.of(options, project=project, sources=sources, gate=settings, detached=True)
        return self._lab.runs.enqueue(gate.submission().request)

    def request(
        self,
        kind: type[Gate],
        checkout: Checkout,
        sides: Sequence[Packed],
        options: GateOptions,
        settings: GateSettings,
        place: Place,
    ) -> Gate:
        if settings.on and not place.local and not self._lab.runs.on_fleet():
            raise NothingToCompare(
                f"the gate is to run on {' and '.join(settings.on)}, and this database has no "
                "fleet: give the fleet's with --db, or measure this machine alone with --local"
            )
        settings = replace(settings, on=()) if place.local else settings
        return checkout.request(self._lab, kind, options, sides, gate=settings)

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

    def judge(self, number: int, options: GateOptions | None = None) -> Comparison:
        """Judge a stored gate, as it was asked or by `options`; any other run by its history."""
        run, request = self._lab.runs.get(number), self._lab.runs.request_of(number)
        if not isinstance(request, Gate):
            return self._lab.comparisons.with_history(run, options or GateOptions())
        options, settings = options or GateOptions(strict=request.gate.strict), request.gate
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
            unlisted = {trial.case for trial in stored if trial.listed.status.broken}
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
            cases, run, lacking, strict=options.strict, unreached=len(unreached)
        )
        base, head = (source.title for source in request.sources)
        title = f"{run.project}, {head} against {base}"
        shown = {case.case for case in cases}
        found = replace(found, explanations=[why for why in explained if why.case in shown])
        if cases or not lacking:  # A mistyped pattern is not worth repeating.
            found = replace(found, reproduce=reproduce.of_gate(request, settings, found))
        return replace(found, left_out=left_out, title=title, run=run.id)
