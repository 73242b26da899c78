"""Runs that profile. They are apart from a gate's own run, so that none can change its verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.errors import BadInput, BenchfleetError, Forbidden
from benchfleet.agent.metrics import ALLOCATIONS, INSTRUCTIONS, MEMORY, TIME, Metric
from benchfleet.agent.projects.messages import Experiment
from benchfleet.agent.projects.profiling import (
    MIN_PAIRS,
    MOST_PAIRS,
    Habits,
    ProfileRound,
    profile_round,
)
from benchfleet.agent.projects.round import longest_round
from benchfleet.orchestrator.analysis import blame
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.request import Round
from benchfleet.orchestrator.jobs.project import AnyReport, ProjectRequest
from benchfleet.orchestrator.model.access import Caller
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import the_one_case
from benchfleet.orchestrator.model.public import from_stored, to_stored
from benchfleet.orchestrator.model.runs import PROFILE, ActiveJob, Source
from benchfleet.orchestrator.store import explanations, jobs, nodes
from benchfleet.orchestrator.store.database import Transaction

PROFILED = {metric.name: metric for metric in (TIME, MEMORY, ALLOCATIONS, INSTRUCTIONS)}
_CASE_SECONDS = 12  # More profiles than fit in this time add little.
_SLOW_CALL = 1  # Seconds. One profile of such a call can show a large change.
_FULL_EFFORT = 0.1  # A change of up to this size gets the most pairs, and a larger one fewer,
_PAIRS_FOR_ANY_CHANGE = 6  # down to so many.


@dataclass(frozen=True)
class Subject:
    """A case that a gate's job has measured."""

    job: int
    sides: tuple[SuiteCase, SuiteCase]
    measured: Explanation  # As yet without functions.
    habits: Habits = field(default_factory=Habits)

    @property
    def is_slow(self) -> bool:
        return max(self.habits.call_seconds) > _SLOW_CALL

    @property
    def most_pairs(self) -> int:
        size = max(abs(self.measured.change or 0), _FULL_EFFORT)
        return max(_PAIRS_FOR_ANY_CHANGE, math.ceil(MOST_PAIRS * _FULL_EFFORT / size))


@dataclass(frozen=True, kw_only=True)
class _Profiling(ProjectRequest):
    kind, attended = PROFILE, True

    seconds: float  # For all its cases on a node.
    limit: float  # Which a slow case may use, to get the fewest profiles that tell anything.

    def _round(self, job: ActiveJob, request: ProfileRound) -> Round:
        if job.losses > 1:  # Somebody is waiting, and a third try would hardly go otherwise.
            raise BenchfleetError(f"profiling failed twice (see: benchfleet runs show {job.run})")
        longest = longest_round(Experiment(request.recipes)) + 2 * request.limit
        return Round(profile_round, request, longest, may_postpone=False)


@dataclass(frozen=True, kw_only=True)
class ProfileBoth(_Profiling):
    """Profiles base and head, on the nodes that a gate has measured them on. A round is a case."""

    type = "profile both"

    sources: tuple[Source, Source]
    subjects: tuple[Subject, ...]
    fewest_slow_pairs: int = MIN_PAIRS  # Of a slow case. Any other needs MIN_PAIRS.

    def targets(self, nodes: Sequence[Node]) -> list[Node]:
        return [node for node in nodes if self._subjects(node.name)]

    def require_of(self, transaction: Transaction, caller: Caller) -> None:
        """Its profiles are stored with the gate, which must therefore be the caller's own."""
        submitters = {jobs.submitter(transaction, subject.job) for subject in self.subjects}
        if submitters - {caller.name}:
            raise Forbidden(f"{caller.name} can profile only its own gates")

    def _subjects(self, node: str) -> list[Subject]:
        return [subject for subject in self.subjects if subject.measured.node == node]

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        subjects, spent = self._subjects(job.node), job.plan.get("spent", 0)
        if job.round >= len(subjects) or (left := self.limit - spent) < 1:
            return None
        # The time that an earlier case did not need goes to the later ones.
        subject, share = subjects[job.round], (self.seconds - spent) / (len(subjects) - job.round)
        request = ProfileRound(
            self.recipes(transaction, job, built=True),
            subject.sides,
            PROFILED.get(subject.measured.metric.short_name, TIME),
            seconds=min(share, left, max(_CASE_SECONDS, self.seconds - _CASE_SECONDS)),
            limit=left,
            fewest_pairs=self.fewest_slow_pairs if subject.is_slow else MIN_PAIRS,
            most_pairs=subject.most_pairs,
            habits=subject.habits,
        )
        return self._round(job, request)

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        subject = self._subjects(job.node)[job.round]
        explanations.save(transaction, subject.job, blame.explain(subject.measured, report.content))
        jobs.set_plan(transaction, job, {"spent": job.plan.get("spent", 0) + report.seconds})


@dataclass(frozen=True, kw_only=True)
class ProfileOne(_Profiling):
    """Profiles one case of one revision, on one node."""

    type = "profile one"

    sources: tuple[Source]

    def check(self) -> None:
        super().check()
        if self.metrics[1:] or not set(self.metrics) <= set(PROFILED):
            raise BadInput(f"a profile is of one of these metrics: {', '.join(PROFILED)}")
        if any(names[1:] or "all" in names for names in (self.isa, self.variants)):
            raise BadInput("a profile is of one level and one variant")

    def targets(self, nodes: Sequence[Node]) -> list[Node]:
        matching = selector.targets(self, nodes, for_project=True)
        return [min(matching, key=lambda node: (node.is_offline, not node.online))]

    @property
    def _metric(self) -> Metric:
        return PROFILED[self.metrics[0]] if self.metrics else TIME

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        if job.round == 0:
            return self.listing_round(transaction, job)
        if job.round > 1 or "case" not in job.plan:
            return None
        recipes = self.recipes(transaction, job, built=True)
        case = from_stored(SuiteCase, job.plan["case"])
        request = ProfileRound(
            recipes, (case,), self._metric, self.seconds, self.limit, fewest_pairs=1
        )
        return self._round(job, request)

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        if job.round:
            measured = Explanation(job.plan["case"]["name"], self._metric, job.node)
            explanations.save(transaction, job.id, blame.explain(measured, report.content))
        elif planned := self.store_listing(transaction, job, report):
            (cases,) = self.asked_for(report.content, nodes.get(transaction, job.node))
            listed = {case.name: case for case in cases}
            try:
                broken = [name for name, case in listed.items() if case.may_hide_cases]
                case = listed[the_one_case(self.patterns[0], list(listed), broken)]
            except BadInput as error:
                jobs.set_plan(transaction, planned, {"refusal": str(error)})
                return
            if case.status != "ok":
                jobs.fail(transaction, job.id, f"{case.name}: {case.reason}\n{case.output}".strip())
            jobs.set_plan(transaction, planned, {"case": to_stored(case.brief())})
