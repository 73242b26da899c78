"""A ranking: competitors of one revision, measured in pairs until each has its place."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchfleet.agent.engine.messages import Failure, SuiteCase
from benchfleet.agent.engine.rules import StoppingRule
from benchfleet.agent.errors import BadInput
from benchfleet.agent.machine.model import is_emulated
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.projects.messages import Experiment, Recipe
from benchfleet.agent.projects.round import longest_round, time_round
from benchfleet.agent.setups import compiled_level, level_names, named_in
from benchfleet.agent.suites.built_in import installed_kernels, suite_case
from benchfleet.kernels.vector.target import ALL_LEVELS
from benchfleet.orchestrator.analysis import competitors
from benchfleet.orchestrator.analysis.budget import budget_left
from benchfleet.orchestrator.analysis.competitors import MARK, Place
from benchfleet.orchestrator.analysis.ranking import UntilRanked
from benchfleet.orchestrator.fleet.request import Request, Round
from benchfleet.orchestrator.jobs.kernel_run import KernelRun
from benchfleet.orchestrator.jobs.project import AnyReport, ProjectRequest
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.options import DEFAULT_THRESHOLD, unmatched
from benchfleet.orchestrator.model.progress import GateProgress
from benchfleet.orchestrator.model.runs import RANK, ActiveJob, Source
from benchfleet.orchestrator.model.verdicts import HEAD, GateSettings, Trial
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.store import jobs, nodes, trials
from benchfleet.orchestrator.store.database import Transaction

_SHORTEST_ROUND, _LONGEST_ROUND = 5, 15  # Seconds.
_MOST_STARS = 6  # In a pattern. More would take too long to match.


@dataclass(frozen=True, kw_only=True)
class RankingRequest(Request):
    """Its plan has each competitor's `places`, and how many `leaders` each group has had."""

    kind, attended = RANK, True
    first_timing_round = 0

    competitors: str
    chosen: str | None = None
    threshold: float = DEFAULT_THRESHOLD
    budget: float | None = None

    @abstractmethod
    def timing_round(self, transaction: Transaction, job: ActiveJob, rule: StoppingRule) -> Round:
        """Return the round that follows a rule, with the same revision on both sides."""

    @property
    def settings(self) -> GateSettings:
        return GateSettings(self.threshold, budget=self.budget)

    def check(self) -> None:
        super().check()
        if self.competitors.count(MARK) > 1 or self.competitors.count("*") > _MOST_STARS:
            raise BadInput(f"a pattern to rank has at most one {MARK}, and {_MOST_STARS} stars")
        several = (names[1:] or ALL_LEVELS in names for names in (self.isa, self.variants))
        if MARK not in self.competitors and not any(several):
            raise BadInput(
                f"nothing competes: put {MARK} where the cases' names differ, as in "
                "'native/dot_{}/*', or give --isa all or --variant all"
            )

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        spent = jobs.seconds_spent(transaction, job.id, self.first_timing_round)
        rule = UntilRanked(
            {trial.case: trial for trial in trials.of_job(transaction, job.id)},
            {case: group for case, (group, _) in job.plan.get("places", {}).items()},
            self.settings,
            Counter(job.plan.get("leaders", {})),
            spent,
            min(max(spent, _SHORTEST_ROUND), _LONGEST_ROUND),
        )
        if not rule.cases:
            return None
        return replace(self.timing_round(transaction, job, rule), may_postpone=False)

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        rule: UntilRanked = report.content
        trials.save(transaction, job.id, every := list(rule.trials.values()))
        jobs.set_plan(transaction, job, {"leaders": dict(rule.leaders)})
        left = budget_left(every, self.settings, rule.spent + report.seconds)
        progress = GateProgress(sum(trial.decided for trial in every), len(every), left)
        jobs.set_progress(transaction, job.id, progress)

    def open_trials(
        self,
        transaction: Transaction,
        job: ActiveJob,
        cases: Sequence[SuiteCase],
    ) -> ActiveJob:
        """Store a trial for each competitor, and for each part that could not be listed."""
        setups = {case.name: _setup(case) for case in cases if not case.may_hide_cases}
        node, node_count = nodes.get(transaction, job.node), len(jobs.plans(transaction, job.run))
        best = "".join(level_names(node.arch, node.features)[:1])
        places = competitors.places(self.competitors, setups, best)
        plan: dict[str, Any] = {"entries": sorted({entry for _, entry in places.values()})}
        plan["unmatched"] = {} if places else unmatched(self.patterns, list(setups))
        if self.chosen and self.chosen not in plan["entries"] and node_count == 1:
            places = {}  # It fails whatever the pairs would show.
        unlisted = (case for case in cases if case.may_hide_cases and case.name not in places)
        places |= {case.name: Place(case.suite, case.name) for case in unlisted}
        tests = max(1, len(places) - len({group for group, _ in places.values()})) * node_count
        firsts: dict[str, SuiteCase] = {}
        opened = [
            replace(_trial(case, firsts, places[case.name].group), tests=tests)
            for case in cases
            if case.name in places
        ]
        if is_emulated(node.cpu_name):
            failure = Failure(
                HEAD, Status.SKIPPED, "emulated times are not ranked", unmeasured=True
            )
            opened = [replace(trial, failure=failure, decided=True) for trial in opened]
        trials.save(transaction, job.id, opened, new=True)
        return jobs.set_plan(transaction, job, plan | {"places": places})


def _setup(case: SuiteCase) -> tuple[str, str]:
    """Return a case's variant and level. A built-in one has its level only in its name."""
    is_built_in = bool(case.process)
    return case.variant, "".join(named_in([case.name], "isa")) if is_built_in else case.isa


def _trial(case: SuiteCase, firsts: dict[str, SuiteCase], group: str) -> Trial:
    """Return a competitor's trial, in the unit of the first of its group."""
    trial, reason = Trial(case.name, None, case.brief(), case.metrics[0]), None
    if case.status != Status.OK:
        failure = Failure(HEAD, case.status, case.reason or "", case.output, case.unmeasured)
        return replace(trial, failure=failure, decided=True)
    metric, first = case.metrics[0], firsts.setdefault(group, case)
    if not metric.has_direction:
        reason = "which direction is better is not known: add `better` to its suite"
    elif (metric.unit, metric.better) != (first.metrics[0].unit, first.metrics[0].better):
        reason = f"its unit or its direction differs from that of {first.name}"
    failure_or_none = Failure(HEAD, Status.SKIPPED, reason, unmeasured=True) if reason else None
    return replace(trial, failure=failure_or_none, decided=bool(reason))


@dataclass(frozen=True, kw_only=True)
class KernelRanking(RankingRequest):
    type = "rank kernels"

    def describe(self) -> str:
        return joined("built-in", self.setups_in_words(), by=", ")

    def check(self) -> None:
        super().check()
        KernelRun.of(self).check()

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        if not job.plan:
            node, run = nodes.get(transaction, job.node), KernelRun.of(self)
            hardware = node.usable_cores, node.numa_nodes, len(node.gpus)
            level_of = partial(compiled_level, node.arch or "", node.features)
            cases = [
                replace(suite_case(case), level=level_of(case.settings.isa))
                for case in run.cases(*hardware, levels=run.levels_on(node))
            ]
            job = self.open_trials(transaction, job, cases)
        return super().next_round(transaction, job)

    def timing_round(self, transaction: Transaction, job: ActiveJob, rule: StoppingRule) -> Round:
        experiment = Experiment((installed_kernels(self.case_timeout),) * 2, rule)
        return Round(time_round, experiment, longest_round(experiment))


@dataclass(frozen=True, kw_only=True)
class ProjectRanking(ProjectRequest, RankingRequest):
    type = "rank project"
    first_timing_round = 1  # The one before it builds and lists.

    sources: tuple[Source]

    def recipe(self, source: Source, node: Node, others: Sequence[Node] = ()) -> Recipe:
        """Where levels compete, the best is set like the others, and so bears the same costs."""
        recipe, (best, *_) = (
            super().recipe(source, node, others),
            level_names(node.arch, node.features) or [""],
        )
        if MARK in self.competitors or not recipe.levels[1:]:
            return recipe
        return replace(recipe, levels=tuple(level or best for level in recipe.levels))

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        if job.round < self.first_timing_round:
            return self.listing_round(transaction, job)
        return super().next_round(transaction, job)

    def timing_round(self, transaction: Transaction, job: ActiveJob, rule: StoppingRule) -> Round:
        experiment = Experiment(self.recipes(transaction, job, built=True) * 2, rule)
        return Round(time_round, experiment, longest_round(experiment))

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        if job.round >= self.first_timing_round:
            super().store_round(transaction, job, report, warning)
        elif planned := self.store_listing(transaction, job, report):
            (cases,) = report.content.sides
            self.open_trials(transaction, planned, cases)
