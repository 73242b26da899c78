"""A gate: two revisions, measured in process pairs until each case has its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchfleet.agent.metrics import ALL
from benchfleet.agent.projects.messages import CaseRequest, SuiteCase
from benchfleet.agent.projects.reach import reach_round
from benchfleet.orchestrator.analysis.pairing import open_trials
from benchfleet.orchestrator.analysis.stages import Planner, usual_spreads
from benchfleet.orchestrator.analysis.trials import add_pairs
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.request import Round
from benchfleet.orchestrator.jobs.project import AnyReport, ProjectRequest
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.runs import ActiveJob, Source
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial
from benchfleet.orchestrator.store import jobs, nodes, trials
from benchfleet.orchestrator.store.database import Transaction

_ROUND_SECONDS = 15  # After each round, the next is planned from what it showed.
_ROUND_CASES = 1000  # More would not fit in a round, and only lengthen its request.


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
            node = min(matching, key=lambda node: (not node.online, node.name in chosen))
            chosen[node.name] = node
        return list(chosen.values())

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        if job.round == 0:
            return self.round_of(transaction, job, [])
        if self.gate.changed and job.round == 1:
            return self._reach_round(transaction, job)
        due, seconds = self._due_pairs(transaction, job)
        if not due or seconds <= 0:
            return None
        cases = [
            CaseRequest(
                (trial.base, trial.head), trial.metric, pairs, trial.alone, self.gate.budget
            )
            for trial, pairs in due[:_ROUND_CASES]
        ]
        timing = self.round_of(transaction, job, cases, seconds=min(seconds, _ROUND_SECONDS))
        return replace(timing, may_postpone=False)  # Pairs bear noise, and somebody is waiting.

    def _reach_round(self, transaction: Transaction, job: ActiveJob) -> Round:
        """Return the round that looks which cases the change reaches. Edited ones always count."""
        every = trials.of_job(transaction, job.id)
        failed = {trial.case for trial in every if trial.failure}
        cases = {
            trial.case: CaseRequest((trial.base, trial.head))
            for trial in every
            if trial.base and trial.head and trial.base.sources == trial.head.sources
            if trial.case not in failed
        }
        timing = self.round_of(transaction, job, list(cases.values()), seconds=self.gate.budget / 4)
        return replace(timing, function=reach_round, may_postpone=False)

    def _due_pairs(
        self, transaction: Transaction, job: ActiveJob
    ) -> tuple[list[tuple[Trial, int]], float]:
        """Return each trial's number of pairs, the most urgent first, and the seconds for them."""
        found = {own.key: own for own in trials.of_job(transaction, job.id) if not own.unreached}
        spent = jobs.seconds_spent(transaction, job.id)
        if "suspects" not in job.plan:
            planner = Planner(self.gate, spent, nodes=len(jobs.plans(transaction, job.run)))
            changed = planner.advance_glaring(list(found.values()))
            trials.save(transaction, job.id, changed)
            found |= {trial.key: trial for trial in changed}
            every = list(found.values())
            if pairs := planner.glaring_pairs(every) or planner.screening_pairs(every):
                return [(found[key], count) for key, count in pairs.items()], self.gate.budget / 4
            pairs, alpha = planner.confirming_pairs(every)
            trials.save(transaction, job.id, [replace(found[key], alpha=alpha) for key in pairs])
            suspects = [[*key, count] for key, count in pairs.items()]
            job = jobs.set_plan(transaction, job, {"suspects": suspects})
            jobs.log(
                transaction,
                job.id,
                f"{len({case for case, _ in found})} cases screened; {len(pairs)} suspects",
            )
        planned = ((found[case, metric], count) for case, metric, count in job.plan["suspects"])
        left = [(trial, count - len(trial.confirming)) for trial, count in planned]
        due = [(trial, count) for trial, count in left if count > 0 and not trial.failure]
        return due, self.gate.budget - spent

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        if self.gate.changed and job.round == 1:
            names = set(report.content.unreached)
            own = (trial for trial in trials.of_job(transaction, job.id) if trial.case in names)
            trials.save(transaction, job.id, [replace(trial, unreached=True) for trial in own])
            jobs.set_plan(transaction, job, {"doubt": report.content.doubt})
        elif job.round:
            found = {trial.key: trial for trial in trials.of_job(transaction, job.id)}
            timed = []
            for timing in report.content:
                key = timing.request.case.name, timing.request.metric.name
                timed.append(add_pairs(found[key], timing))
            trials.save(transaction, job.id, timed)
        elif planned := self.store_listing(transaction, job, report):
            if ALL in self.metrics:  # It leaves out what this node lacks, and the report says so.
                cases = report.content.sides[-1]
                lacking = {name: why for case in cases for name, why in case.lacking.items()}
                jobs.set_plan(transaction, planned, {"lacking": lacking})
            opened = open_trials(self._sides(transaction, job, report), self, self.gate.shard)
            usual = usual_spreads(trials.before(transaction, job.id))
            opened = [replace(trial, usual_spread=usual.get(trial.key)) for trial in opened]
            trials.save(transaction, job.id, opened, new=True)

    def _sides(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport
    ) -> list[Sequence[SuiteCase]]:
        """Return the listings. A suite that head's selector takes off this node is not deleted."""
        node, (base, head) = nodes.get(transaction, job.node), report.content.sides
        elsewhere = {
            suite.name: f"on head, its suite runs only on nodes that match {suite.on}"
            for suite in self.suites(self.sources[1])
            if not selector.fits(suite.on, node)
        }
        marked = (replace(case, missing=elsewhere.get(case.suite, case.missing)) for case in base)
        return [list(marked), head]


@dataclass(frozen=True, kw_only=True)
class BisectionStep(Gate):
    type = kind = "bisect"


@dataclass(frozen=True, kw_only=True)
class GateToExplain(Gate):
    """It measures one case, so that its profiles can be scaled."""

    type = kind = "explain"
