"""A run that measures one revision of a project."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from benchfleet.agent.engine.messages import CaseRequest, SuiteCase
from benchfleet.agent.engine.rules import OneReplicate
from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.agent.measure.messages import Measurement, Reading, RoundReport, Status
from benchfleet.agent.metrics import COUNTER, METRICS, UNKNOWN, Metric
from benchfleet.agent.projects import config
from benchfleet.agent.suites import runner_for
from benchfleet.orchestrator.analysis.precision import Tally
from benchfleet.orchestrator.fleet.request import Round
from benchfleet.orchestrator.jobs import round_results
from benchfleet.orchestrator.jobs.measuring import MeasuringRun
from benchfleet.orchestrator.jobs.project import AnyReport, ProjectRequest
from benchfleet.orchestrator.model.options import is_wanted
from benchfleet.orchestrator.model.runs import ActiveJob, Source, Submission
from benchfleet.orchestrator.model.wording import counted, joined
from benchfleet.orchestrator.store import jobs, nodes
from benchfleet.orchestrator.store.database import Transaction

_CASE = TypeAdapter(SuiteCase)
_LONGER = 1.25  # The usual time limit, over the time that the fewest replicates took.


@dataclass(frozen=True, kw_only=True)
class ProjectRun(ProjectRequest, MeasuringRun):
    type = "project"
    first_timing_round = 1  # The one before it builds and lists.

    sources: tuple[Source]
    repository: str | None = None  # The git URL and the branch that it was fetched from, if it was.
    branch: str | None = None

    def submission(self) -> Submission:
        return replace(super().submission(), web_address=self.web_address)

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        if job.round < self.first_timing_round:
            return self.listing_round(transaction, job)
        return super().next_round(transaction, job)

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        if job.round >= self.first_timing_round:
            super().store_round(transaction, job, report, warning)
        elif planned := self.store_listing(transaction, job, report):
            (cases,) = self.asked_for(report.content, nodes.get(transaction, job.node))
            listed = list(filter(self._is_wanted, cases))
            timed = {
                case.name: _CASE.dump_python(case, mode="json")
                for case in listed
                if self._metrics(case)
            }
            jobs.log(transaction, job.id, counted(len(timed), "case"))
            planned = jobs.set_plan(transaction, planned, {"listed": timed})
            self.estimate_rounds(transaction, planned)
            untimed = [case for case in listed if case.name not in timed]
            self._store(transaction, job, report, self._unmeasured_of(untimed), warning)

    def wanted(self, transaction: Transaction, job: ActiveJob) -> Sequence[Tally]:
        kinds = self._kinds()
        return [
            Tally(CaseRequest((case,), metric), together=runner_for(kinds[case.suite]).together)
            for case in map(_CASE.validate_python, job.plan["listed"].values())
            for metric in self._metrics(case)
        ]

    def store_timings(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: RoundReport[OneReplicate],
        warning: str | None,
    ) -> None:
        timings = report.content.timings
        for timing in timings:
            if timing.failure and timing.failure.level_unset:
                jobs.set_plan(transaction, job, {"unset": timing.failure.reason})
        found = [(timing.request.case, round_results.measurement_of(timing)) for timing in timings]
        found += self._unmeasured_of({case.name: case for case, _ in found}.values())
        self._store(transaction, job, report, found, warning)

    def usual_time_limit(self, for_the_fewest: float) -> float:
        return _LONGER * for_the_fewest

    def _store(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: AnyReport,
        found: Sequence[tuple[SuiteCase, Measurement]],
        warning: str | None,
    ) -> None:
        (source,), kinds = self.sources, self._kinds()
        described = [
            round_results.of_built_in(measurement, report.machine)
            if kinds[case.suite] == "built-in" and case.status == Status.OK
            else round_results.of_project(measurement, case)
            for case, measurement in found
        ]
        origin = Origin(
            self.project,
            revision=source.revision,
            dirty=source.dirty,
            may_feed_history=source.feeds_history,
            # The main branch was stored with the run, and may have any name.
            branch=None if source.feeds_history else source.branch,
            subject=source.subject,
        )
        round_results.store(transaction, job, report, origin, described, warning, self._complete)

    def _complete(self, entry: Entry) -> None:
        """Add what an entry's suite says of it."""
        suites = config.parse(self.sources[0].config).suite
        if not (suite := next((suite for suite in suites if suite.name == entry.suite), None)):
            return  # A built-in case goes under the name of its family.
        if suite.kind == "report":  # Its times are whatever its command made them.
            entry.statistic = None
        if entry.metric.is_first:
            setting = suite.directed(entry.case, replace(entry.metric, better=UNKNOWN))
            entry.better_is_set = setting.has_direction
        else:
            entry.better_is_set = entry.metric.source == COUNTER

    def _kinds(self) -> dict[str, str]:
        return {suite.name: suite.kind for suite in config.parse(self.sources[0].config).suite}

    def _is_wanted(self, case: SuiteCase) -> bool:
        return case.may_hide_cases or is_wanted(self.patterns, case.name)

    def _metrics(self, case: SuiteCase) -> tuple[Metric, ...]:
        """Return the metrics that the rounds will measure of a case."""
        chosen = case.choose_metrics(self.metrics) if case.status == Status.OK else {}
        return tuple(filter(None, chosen.values()))

    def _unmeasured(self, case: SuiteCase) -> list[Measurement]:
        """Return what no round will measure of a case: all of it, some metrics, or nothing."""
        if case.status != Status.OK:
            reason = joined(case.reason, case.output.strip(), by="\n")
            return [Measurement(case.name, [Reading(case.metrics[0])], case.status, reason)]
        chosen = case.choose_metrics(self.metrics)
        lacking = [METRICS[name] for name in chosen if name in METRICS and not chosen[name]]
        return [
            Measurement(case.name, [Reading(metric)], Status.SKIPPED, case.why_not(metric.name))
            for metric in lacking
            if not metric.is_first
        ]

    def _unmeasured_of(self, cases: Iterable[SuiteCase]) -> list[tuple[SuiteCase, Measurement]]:
        return [(case, measurement) for case in cases for measurement in self._unmeasured(case)]
