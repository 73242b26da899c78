"""A run that measures one revision of a project."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from benchfleet.agent.engine.messages import CaseRequest, CaseTiming, SuiteCase
from benchfleet.agent.engine.rules import OneReplicate
from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.agent.measure.messages import Measurement, Reading, Status
from benchfleet.agent.metrics import COUNTER, METRICS, UNKNOWN, Metric
from benchfleet.agent.projects import config
from benchfleet.orchestrator.analysis.hidden_costs import warnings_for
from benchfleet.orchestrator.fleet.request import Round
from benchfleet.orchestrator.jobs import kernel_run, measuring
from benchfleet.orchestrator.jobs.project import AnyReport, ProjectRequest
from benchfleet.orchestrator.model.options import is_wanted
from benchfleet.orchestrator.model.runs import ActiveJob, Source, Submission
from benchfleet.orchestrator.model.wording import joined
from benchfleet.orchestrator.store import jobs
from benchfleet.orchestrator.store.database import Transaction

_CASE = TypeAdapter(SuiteCase)


@dataclass(frozen=True, kw_only=True)
class ProjectRun(ProjectRequest):
    type = "project"

    sources: tuple[Source]
    repository: str | None = None  # The git URL and the branch that it was fetched from, if it was.
    branch: str | None = None

    def submission(self) -> Submission:
        return replace(super().submission(), web_address=self.web_address)

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round:
        if not job.round:
            return self.listing_round(transaction, job)
        names = measuring.due_cases(transaction, job, self.project)
        cases = (_CASE.validate_python(job.plan["listed"][name]) for name in names)
        asked = [CaseRequest((case,), metric) for case in cases for metric in self._metrics(case)]
        return self.timing_round(transaction, job, OneReplicate(asked))

    def store_round(
        self, transaction: Transaction, job: ActiveJob, report: AnyReport, warning: str | None
    ) -> None:
        if job.round:
            found = [
                (timing.request.case, _measurement(timing)) for timing in report.content.timings
            ]
            # Not before it is timed: a case with no result that is ok gets no more rounds.
            timed = {case.name: case for case, _ in found}.values()
            found += [(case, own) for case in timed for own in self._unmeasured(case)]
        elif planned := self.store_listing(transaction, job, report):
            listed = list(filter(self._is_wanted, report.content.sides[0]))
            jobs.set_plan(transaction, planned, self._plan(listed, job.run))
            untimed = (case for case in listed if not self._metrics(case))
            found = [(case, own) for case in untimed for own in self._unmeasured(case)]
        else:
            return
        (source,), kinds = self.sources, self._kinds()
        described = [
            kernel_run.described(own)
            if kinds[case.suite] == "built-in" and case.status == Status.OK
            else (own, case.suite, {})
            for case, own in found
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
        measuring.store(transaction, job, report, origin, described, warning, self._complete)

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
        # A part that cannot be listed may hide a case that is wanted.
        return case.status.broken or is_wanted(self.patterns, case.name)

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

    def _plan(self, listed: Sequence[SuiteCase], seed: int) -> dict[str, Any]:
        """Put each case into one round of each pass. A report's cases all come from one process."""
        cases, kinds = list(filter(self._metrics, listed)), self._kinds()
        groups = defaultdict(list)
        for index, case in enumerate(cases):
            groups[case.suite if kinds[case.suite] == "report" else ""].append(index)
        shuffler, rounds = random.Random(seed), list[list[int]]([[]])
        for _ in range(measuring.PASSES):
            for report, group in groups.items():
                order = shuffler.sample(group, len(group))
                size = len(group) if report else measuring.ROUND_CASES
                rounds += [order[start : start + size] for start in range(0, len(order), size)]
        stored = {case.name: _CASE.dump_python(case, mode="json") for case in cases}
        return {"cases": list(stored), "rounds": rounds, "listed": stored}


def _measurement(timing: CaseTiming) -> Measurement:
    if failure := timing.failure:
        reason = joined(failure.reason, failure.status.broken and failure.output.strip(), by="\n")
        readings = [Reading(timing.request.metric)]
        return Measurement(timing.request.case.name, readings, failure.status, reason)
    ((measurement,),) = timing.replicates
    if not measurement.readings[0].turns:
        reason = f"it reports no {timing.request.metric.short_name}"
        return replace(measurement, status=Status.SKIPPED, reason=reason)
    warnings = joined(measurement.reason, *warnings_for(measurement))
    return replace(measurement, reason=warnings or None)
