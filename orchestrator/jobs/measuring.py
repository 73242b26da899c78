"""The job of a run that stores results. Each round adds one replicate to the cases that are due."""

import random
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.agent.engine.rules import OneReplicate, StoppingRule
from benchfleet.agent.measure.messages import RoundReport, Status
from benchfleet.orchestrator.analysis.precision import Tally, one_round_of, rounds_left, still_due
from benchfleet.orchestrator.fleet.request import Request, Round
from benchfleet.orchestrator.model.options import Effort
from benchfleet.orchestrator.model.runs import ActiveJob
from benchfleet.orchestrator.store import jobs, results, series
from benchfleet.orchestrator.store.cases import metric_key
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.results import SoFar

_ROUND_SECONDS = 15  # So that more urgent work soon gets its turn.


@dataclass(frozen=True, kw_only=True)
class MeasuringRun(Effort, Request):
    """Its plan counts the `replicates` of each metric of each case. The results have the values."""

    first_timing_round = 0

    @abstractmethod
    def wanted(self, transaction: Transaction, job: ActiveJob) -> Sequence[Tally]:
        """Return an empty tally for each metric of each case of a job."""

    @abstractmethod
    def timing_round(self, transaction: Transaction, job: ActiveJob, rule: StoppingRule) -> Round:
        """Return the round that follows a rule on this run's variant."""

    @abstractmethod
    def store_timings(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: RoundReport[OneReplicate],
        warning: str | None,
    ) -> None:
        """Add a round's timings to the job's results."""

    @abstractmethod
    def usual_time_limit(self, for_the_fewest: float) -> float:
        """Return the default time limit, given the seconds that the fewest replicates took."""

    def estimate_rounds(self, transaction: Transaction, job: ActiveJob) -> None:
        """Say how many rounds a job will take, now that its plan has its cases."""
        tallies = self.wanted(transaction, job)
        rounds = rounds_left(tallies, len(one_round_of(tallies)))
        jobs.expect_rounds(transaction, job.id, self.first_timing_round + rounds)

    def next_round(self, transaction: Transaction, job: ActiveJob) -> Round | None:
        tallies = self._tallies(transaction, job)
        # A job that has no time left has ended with its last round.
        if not (due := still_due(tallies, self.precision, has_time=True)):
            return None
        seconds: float = _ROUND_SECONDS
        if not due[0].lacking:
            spent = jobs.seconds_spent(transaction, job.id, self.first_timing_round)
            seconds = min(seconds, self._time_limit(job, spent) - spent)
        rule = OneReplicate([tally.request for tally in one_round_of(due)], seconds)
        return self.timing_round(transaction, job, rule)

    def store_round(
        self,
        transaction: Transaction,
        job: ActiveJob,
        report: RoundReport[Any],
        warning: str | None,
    ) -> None:
        job = self._count(transaction, job, report.content)
        self.store_timings(transaction, job, report, warning)
        tallies = self._tallies(transaction, job)
        spent = jobs.seconds_spent(transaction, job.id, self.first_timing_round) + report.seconds
        limit = self._time_limit(job, spent)
        if not any(tally.lacking for tally in tallies):
            jobs.set_plan(transaction, job, {"time_limit": limit})
        due = still_due(tallies, self.precision, has_time=spent + report.seconds <= limit)
        was_cut_short = bool(report.content.cases)
        in_a_round = len(report.content.timings if was_cut_short else one_round_of(due))
        jobs.expect_rounds(transaction, job.id, job.round + 1 + rounds_left(due, in_a_round))

    def _time_limit(self, job: ActiveJob, spent: float) -> float:
        if self.time_limit is not None:
            return self.time_limit
        return float(job.plan.get("time_limit", self.usual_time_limit(spent)))

    def _count(self, transaction: Transaction, job: ActiveJob, rule: OneReplicate) -> ActiveJob:
        """Count a round's replicates, since one that is skipped leaves a result as it was."""
        counts = dict(job.plan.get("replicates", {}))
        for timing in rule.timings:
            counts[_name(timing.request)] = counts.get(_name(timing.request), 0) + 1
        return jobs.set_plan(transaction, job, {"replicates": counts})

    def _tallies(self, transaction: Transaction, job: ActiveJob) -> list[Tally]:
        """Return the tallies of what has not failed, in an order that differs between rounds."""
        stored = results.so_far(transaction, job.run, job.node)
        renamed = series.new_names(transaction, self.project)
        counts, tallies = job.plan.get("replicates", {}), []
        for tally in self.wanted(transaction, job):
            case, metric = tally.request.case.name, tally.request.metric
            status, values = stored.get(metric_key(renamed.get(case, case), metric), SoFar())
            if status == Status.OK:
                replicates = max(counts.get(_name(tally.request), 0), len(values))
                tallies.append(replace(tally, replicates=replicates, values=values))
        random.Random(f"{job.run} {job.round}").shuffle(tallies)
        return tallies


def _name(request: CaseRequest) -> str:
    return f"{request.case.name}: {request.metric.name}"
