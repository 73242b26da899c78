"""A gate: two revisions, measured in process pairs until each case has its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.metrics import ALL
from benchfleet.agent.projects.coverage import Coverage, CoverageRound, coverage_round
from benchfleet.agent.projects.messages import Experiment
from benchfleet.agent.projects.reach import ReachRound, reach_round
from benchfleet.agent.projects.round import longest_round
from benchfleet.orchestrator.analysis.judging import with_verdict
from benchfleet.orchestrator.analysis.pairing import open_trials
from benchfleet.orchestrator.analysis.progress import progress_of
from benchfleet.orchestrator.analysis.stopping import UntilDecided
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.request import Round
from benchfleet.orchestrator.jobs.project import AnyReport, ProjectRequest
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.runs import GATE, ActiveJob, Source
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial
from benchfleet.orchestrator.store import jobs, nodes, trials
from benchfleet.orchestrator.store.database import Transaction

# Seconds. A round lasts as long as all before it: progress shows early, and few rounds are needed.
_SHORTEST_ROUND, _LONGEST_ROUND = 3, 10
_LEAST_FOR_COVERAGE = 10  # Seconds.


@dataclass(frozen=True, kw_only=True)
class Gate(ProjectRequest):
    type, kind, attended = "gate", "gate", True

    sources: tuple[Source, Source]
    gate: GateSettings

    def check(self) -> None:
        super().check()
        for text in self.gate.on:
            selector.parse(text)

    def targets(self, nodes: Sequence[Node]) -> list[Node]:
        """Return a node for each selector: the first that is online and not yet taken."""
        chosen: dict[str, Node] = {}
        for text in self.gate.on or ("",):
            matching = selector.targets(replace(self, selector=text), nodes, for_project=True)
            node = min(
                matching, key=lambda node: (node.is_offline, node.name in chosen, not node.online)
            )
            chosen[node.name] = node
        return list(chosen.values())

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        if job.round == 0:
            return self.listing_round(transaction, job)
        if self.gate.changed and job.round == 1:
            return self._reach_round(transaction, job)
        spent = jobs.seconds_spent(transaction, job.id)
        seconds = min(max(spent, _SHORTEST_ROUND), _LONGEST_ROUND)
        stored = {trial.key: trial for trial in trials.of_job(transaction, job.id)}
        if not (rule := UntilDecided(stored, self.gate, spent, seconds)).cases:
            return self._coverage_round(transaction, job, list(stored.values()), spent)
        # Pairs bear noise, and somebody is waiting.
        return replace(self.timing_round(transaction, job, rule), may_postpone=False)

    def _coverage_round(
        self, transaction: Transaction, job: ActiveJob, every: Sequence[Trial], spent: float
    ) -> Round | None:
        """Return the round that looks for what a pass does not cover. It cannot fail a gate."""
        is_whole = self.kind == GATE and self.gate.shard[1] == 1
        is_due = job.plan.get("has_edits") and "not_run" not in job.plan and not job.losses
        if not (is_whole and is_due) or progress_of(every, self.gate, spent).regressed:
            return None
        measured = (trial for trial in every if trial.has_run and not trial.failure)
        if not (cases := {trial.case: trial.head for trial in measured if trial.head}):
            return None
        recipes = self.recipes(transaction, job, built=True)
        request = CoverageRound(recipes, list(cases.values()), max(_LEAST_FOR_COVERAGE, spent / 2))
        longest = longest_round(Experiment(recipes)) + request.seconds
        return Round(coverage_round, request, longest, may_postpone=False)

    def _reach_round(self, transaction: Transaction, job: ActiveJob) -> Round:
        """Return the round that looks which cases the change reaches. Edited ones always count."""
        every = trials.of_job(transaction, job.id)
        failed = {trial.case for trial in every if trial.failure}
        cases = {
            trial.case: trial.head
            for trial in every
            if trial.base and trial.head and trial.base.sources == trial.head.sources
            if trial.case not in failed
        }
        recipes, seconds = self.recipes(transaction, job, built=True), self.gate.most_seconds / 4
        longest = longest_round(Experiment(recipes)) + seconds
        request = ReachRound(recipes, list(cases.values()), seconds)
        return Round(reach_round, request, longest, may_postpone=False)

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        if job.round == 0:
            self._open_trials(transaction, job, report)
        elif isinstance(found := report.content, Coverage):
            seen = {"ran": sorted(found.ran), "not_run": found.not_run, "unseen": found.doubt}
            jobs.set_plan(transaction, job, seen)
        elif self.gate.changed and job.round == 1:
            names = set(report.content.unreached)
            unreached = [
                replace(trial, unreached=True, decided=True)
                for trial in trials.of_job(transaction, job.id)
                if trial.case in names
            ]
            trials.save(transaction, job.id, unreached)
            jobs.set_plan(transaction, job, {"doubt": report.content.doubt})
        else:
            trials.save(transaction, job.id, report.content.measured)
        self._note_progress(transaction, job, report.seconds if job.round else 0)

    def _note_progress(self, transaction: Transaction, job: ActiveJob, seconds: float) -> None:
        """Store how far the job has come, with a round that took so many seconds."""
        if stored := trials.of_job(transaction, job.id):
            spent = jobs.seconds_spent(transaction, job.id) + seconds
            progress = progress_of(stored, self.gate, spent)
            if self.kind != GATE:  # Elsewhere a slowdown is what is looked for, and no failure.
                progress = replace(progress, regressed=0, worst=())
            jobs.set_progress(transaction, job.id, progress)

    def _open_trials(self, transaction: Transaction, job: ActiveJob, report: AnyReport) -> None:
        if not (planned := self.store_listing(transaction, job, report)):
            return
        planned = jobs.set_plan(transaction, planned, {"has_edits": report.content.has_edits})
        if ALL in self.metrics:  # It leaves out what this node lacks, and the report says so.
            cases = report.content.sides[-1]
            lacking = {name: why for case in cases for name, why in case.lacking.items()}
            jobs.set_plan(transaction, planned, {"lacking": lacking})
        opened = open_trials(self._sides(transaction, job, report), self, self.gate.shard)
        is_only_node = len(jobs.plans(transaction, job.run)) == 1
        if (is_only_node or self.names_no_suite()) and planned.plan["unmatched"]:
            # A pattern matches nothing, so the gate fails whatever the other cases would show.
            opened = [trial for trial in opened if trial.listed.status.broken]
        compared = sum(bool(trial.base and trial.head and not trial.failure) for trial in opened)
        tests = max(1, compared) * len(jobs.plans(transaction, job.run)) * self.gate.shard[1]
        opened = [with_verdict(replace(trial, tests=tests), self.gate) for trial in opened]
        trials.save(transaction, job.id, opened, new=True)

    def _sides(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport
    ) -> list[Sequence[SuiteCase]]:
        """Return the listings. A suite that head's selector takes off this node is not deleted."""
        base, head = self.asked_for(report.content, node := nodes.get(transaction, job.node))
        elsewhere = {
            suite.name: f"on head, its suite runs only on nodes that match {suite.on}"
            for suite in self.suites(self.sources[1])
            if not selector.fits(suite.on, node)
        }
        marked = (replace(case, missing=elsewhere.get(case.suite, case.missing)) for case in base)
        return [list(marked), head]


@dataclass(frozen=True, kw_only=True)
class GateToExplain(Gate):
    """It measures one case, so that its profiles can be scaled."""

    type = kind = "explain"
