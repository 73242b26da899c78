"""A gate: two revisions, measured in process pairs until each case has its verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchfleet.agent.measure.messages import RoundReport
from benchfleet.agent.projects.messages import CaseRequest
from benchfleet.orchestrator.analysis.pairing import open_trials
from benchfleet.orchestrator.analysis.stages import Planner
from benchfleet.orchestrator.analysis.trials import add_pairs
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.request import Round
from benchfleet.orchestrator.jobs.project import ProjectRequest
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.runs import ActiveJob, Source
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial, TrialKey
from benchfleet.orchestrator.store import jobs, trials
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
            return self.round_of(transaction, job)
        found = {trial.key: trial for trial in trials.of_job(transaction, job.id)}
        spent, nodes = (
            jobs.seconds_spent(transaction, job.id),
            len(jobs.plans(transaction, job.run)),
        )
        if "suspects" not in job.plan:
            planner = Planner(self.gate, spent, nodes)
            trials.save(transaction, job.id, changed := planner.advance_glaring([*found.values()]))
            every = [*(found := found | {trial.key: trial for trial in changed}).values()]
            if pairs := planner.glaring_pairs(every) or planner.screening_pairs(every):
                return self._pairs(transaction, job, found, pairs, self.gate.budget / 4)
            suspects, alpha = planner.confirming_pairs(every)
            trials.save(transaction, job.id, [replace(found[key], alpha=alpha) for key in suspects])
            job = jobs.set_plan(
                transaction, job, {"suspects": [[*key, count] for key, count in suspects.items()]}
            )
            jobs.log(transaction, job.id, f"{len(found)} cases screened; {len(suspects)} suspects")
        planned = ((found[case, metric], count) for case, metric, count in job.plan["suspects"])
        left = {
            trial.key: count - len(trial.confirming)
            for trial, count in planned
            if not trial.failure
        }
        pairs, seconds = (
            {key: count for key, count in left.items() if count > 0},
            self.gate.budget - spent,
        )
        return (
            self._pairs(transaction, job, found, pairs, seconds) if pairs and seconds > 0 else None
        )

    def _pairs(
        self,
        transaction: Transaction,
        job: ActiveJob,
        found: Mapping[TrialKey, Trial],
        pairs: Mapping[TrialKey, int],
        seconds: float,
    ) -> Round:
        chosen = ((found[key], count) for key, count in list(pairs.items())[:_ROUND_CASES])
        cases = [
            CaseRequest((own.base, own.head), (own.metric,), count, own.alone)
            for own, count in chosen
        ]
        due = self.round_of(transaction, job, cases, seconds=min(seconds, _ROUND_SECONDS))
        return replace(due, may_postpone=False)  # Pairs bear noise, and somebody is waiting.

    def store_round(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: RoundReport[Any],
        warning: str | None,
    ) -> None:
        if job.round:
            timings = {
                (own.request.case.name, own.request.metrics[0].name): own for own in report.content
            }
            earlier = (
                trial for trial in trials.of_job(transaction, job.id) if trial.key in timings
            )
            trials.save(
                transaction, job.id, [add_pairs(trial, timings[trial.key]) for trial in earlier]
            )
        elif self.store_listing(transaction, job, report):
            opened = open_trials(report.content.sides, self, self.gate.shard)
            trials.save(transaction, job.id, opened, new=True)


@dataclass(frozen=True, kw_only=True)
class BisectionStep(Gate):
    type = kind = "bisect"
