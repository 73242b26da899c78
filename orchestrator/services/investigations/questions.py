"""Answers an investigation's questions from its ended runs, or says which run is needed next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.metrics import FIRST, METRICS, TIME, Metric
from benchfleet.agent.metrics.metric import FIRST_NAMES
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator import jobs
from benchfleet.orchestrator.analysis.step_verdicts import answer_of, verdicts_named
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.jobs import bisection_step
from benchfleet.orchestrator.jobs.bisection_step import BisectionStep
from benchfleet.orchestrator.jobs.gate import Gate
from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.investigations import Investigation, Subject
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import GateOptions
from benchfleet.orchestrator.model.results import Point
from benchfleet.orchestrator.model.runs import Run, RunState
from benchfleet.orchestrator.model.verdicts import CaseVerdict, GateSettings
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.explanations import Allowance
from benchfleet.orchestrator.services.gate_settings import settings_of
from benchfleet.orchestrator.services.profiling import why_not
from benchfleet.orchestrator.services.run_requests import of_sources
from benchfleet.orchestrator.services.sources.checkout import Checkout
from benchfleet.orchestrator.services.sources.clones import clone_with
from benchfleet.orchestrator.store import history

_TRIES = 3  # Of a run that fails through no fault of its commits, such as a node that went away.
_LEAST = 0.01  # Under this, the layout of code alone can make a commit look guilty.
_FOR_PROFILING = Allowance(20, limit=120)


@dataclass
class Unanswered(Exception):
    """The investigation needs one more run."""

    key: str
    doing: str
    obstacle: str | None  # Why that run cannot be queued now.
    make_request: Callable[[], Request]


class Questions:
    def __init__(self, lab: Lab, known: Investigation, followed: Run) -> None:
        """`followed` is the latest run of the schedule that follows the alert's project."""
        self._lab, self._known = lab, known
        self._schedule = jobs.ProjectRun.read(followed.request)
        self._judged: dict[int, CaseVerdict | str] = {}
        self._runs_of: dict[int, int] = {}  # By the identity of a verdict in `_judged`.

    @cached_property
    def checkout(self) -> Checkout:
        bad_ends = (subject.bad for subject in self._known.subjects)
        wanted = [self._schedule.sources[0].revision, *bad_ends]
        return clone_with(str(self._schedule.repository), self._schedule.branch, wanted)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        """The fleet's nodes that may be given a project, by name."""
        fleet = (node for node in self._lab.nodes.every() if node.in_fleet and node.allow_projects)
        return {node.name: node for node in fleet if node.mode != "retired"}

    @cached_property
    def busy(self) -> set[str]:
        waiting = (job for run in self._lab.runs.unfinished() for job in run.jobs)
        return {job.node for job in waiting if not job.state.ended}

    def latest_points(self, series: Sequence[int]) -> dict[int, Point]:
        with self._lab._database.reading() as transaction:
            return {
                at: past.points[-1] for at, past in history.read(transaction, series, 1).items()
            }

    def was_asked(self, subject: Subject, base: str, head: str, node: str) -> bool:
        return f"{_key(subject, base, head, None, node)} 0" in self._known.runs

    def compare(
        self,
        subject: Subject,
        base: str,
        head: str,
        threshold: float | None = None,
        node: str | None = None,
    ) -> CaseVerdict | str:
        """Return the verdict on head against base, or why they cannot be measured."""
        node = node or subject.node
        doing = f"measuring {short_revision(head)} against {short_revision(base)} on {node}"
        key = _key(subject, base, head, threshold, node)
        request = partial(self._gate, subject, base, head, threshold, node)
        if isinstance(run := self._ended(key, doing, node, request), str):
            return run.partition("\n")[0]
        if run.id not in self._judged:
            cases = verdicts_named(subject.case, self._lab.gates.judge(run.id).cases)
            self._judged[run.id] = answer_of(subject.case, cases)
        if isinstance(found := self._judged[run.id], str):
            return found.partition("\n")[0]
        self._runs_of[id(found)] = run.id
        return found

    def run_of(self, verdict: CaseVerdict) -> int:
        return self._runs_of[id(verdict)]

    def explanation(self, verdict: CaseVerdict) -> Explanation | None:
        """Return the profile of both sides of a comparison, if its kind of suite has one."""
        run = self.run_of(verdict)
        gate = self._lab.runs.request_of(run)
        assert isinstance(gate, Gate)
        if why_not(gate.sources[-1], verdict):
            return None

        def request() -> Request:
            return self._lab.explanations.request_for(run, [verdict], _FOR_PROFILING)

        doing = f"profiling {gate.sources[-1].title} on {verdict.node}"
        self._ended(f"profile {run}", doing, verdict.node, request, tries=1)
        return next(iter(self._lab.explanations.stored(run)), None)

    def _ended(
        self, key: str, doing: str, node: str, request: Callable[[], Request], tries: int = _TRIES
    ) -> Run | str:
        """Return the run that answers a question, or why its commits cannot be measured."""
        for number in range(tries):
            if refusal := self._known.refusals.get(attempt := f"{key} {number}"):
                return refusal
            if attempt not in self._known.runs:
                raise Unanswered(attempt, doing, self._obstacle(node), request)
            run = self._lab.runs.get(self._known.runs[attempt])
            if run.state == RunState.DONE:
                return run
            if run.state == RunState.CANCELLED:
                raise BenchfleetError(f"run {run.id} was cancelled")
            if tries == 1 or self._would_fail_again(run):
                return str(run.reason)
        raise BenchfleetError(f"run {run.id} failed: {run.reason}")

    def _would_fail_again(self, run: Run) -> bool:
        with self._lab._database.reading() as transaction:
            return bisection_step.failed_by_its_commits(transaction, run.id)

    def _obstacle(self, name: str) -> str | None:
        if not (node := self.nodes.get(name)):
            raise BadInput(f"{name} is not in the fleet with --allow-projects")
        if node.state != "online":
            return f"{name} is {node.state}"
        return f"{name} is busy" if name in self.busy else None

    def _gate(
        self, subject: Subject, base: str, head: str, threshold: float | None, node: str
    ) -> Gate:
        sides = self.checkout.pack(base, subject.bad), self.checkout.pack(head, subject.bad)
        # Every question has the threshold of the oldest commit, so no later one can loosen it.
        oldest = sides[0] if base == subject.good else self.checkout.pack(subject.good, subject.bad)
        usual = settings_of(oldest.source, GateOptions())
        options = GateOptions(
            patterns=(subject.case,),
            metrics=(FIRST if subject.metric in FIRST_NAMES else subject.metric,),
            only_nodes=(node,),
            case_timeout=self._schedule.case_timeout,
        )
        metric = METRICS.get(Metric(subject.metric, "").short_name, TIME)
        # An alert can be smaller than what the project lets pass in a gate.
        threshold = threshold or min(
            usual.threshold_of(subject.case, metric), max(abs(subject.size) / 2, _LEAST)
        )
        settings = GateSettings(budget=usual.budget).with_threshold(threshold, options.metrics)
        order = self._lab.measuring.order_gate(self.checkout, sides, options)
        gate = of_sources(BisectionStep, order, (order.base, order.head), gate=settings)
        # A side that was built before some dependency changed would make a harmless commit guilty.
        return replace(gate, detached=True, background=True, build_label=str(date.today()))


def _key(subject: Subject, base: str, head: str, threshold: float | None, node: str) -> str:
    return f"{subject.case} ({subject.metric}) on {node}: {base}..{head} {threshold or 0:.4g}"
