"""A job's next round, and what is stored of it: for the built-in suites, a project, or a gate."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from benchfleet.agent import tasks
from benchfleet.agent.measure import bench
from benchfleet.agent.measure.messages import RoundReport, RoundRequest
from benchfleet.agent.projects.messages import Listing, ProjectRound, Timings
from benchfleet.agent.projects.round import longest_round
from benchfleet.orchestrator.fleet import planning
from benchfleet.orchestrator.gate import work as gate
from benchfleet.orchestrator.gate.pairing import open_trials
from benchfleet.orchestrator.projects import recipes
from benchfleet.orchestrator.projects import work as project
from benchfleet.orchestrator.store import jobs, nodes, results, rounds, trials
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.jobs import Work


@dataclass(frozen=True)
class Assignment:
    job: int
    number: int
    task: Callable[..., object]
    request: RoundRequest | ProjectRound
    may_put_off: bool = True  # A gate's pairs bear noise, and somebody is waiting for them.

    @property
    def longest(self) -> float:
        if isinstance(self.request, RoundRequest):
            return bench.longest_round(self.request)
        return longest_round(self.request)


def next_round(transaction: Transaction, job: int) -> Assignment | None:
    """The first round that is not stored. None if the job has ended."""
    if not (work := jobs.begin_round(transaction, job)):
        return None
    if not work.request.sources:
        return _built_in_round(transaction, work)
    # A lost round may have found its build gone, so the sources go along again.
    with_sources = work.number == 0 or work.losses > 0
    request = ProjectRound(recipes.for_job(transaction, work, with_sources=with_sources))
    if work.number == 0:
        return Assignment(job, 0, tasks.build, request)
    if not work.request.gate:
        cases = project.next_cases(work, _due(transaction, work))
        return Assignment(job, work.number, tasks.measure_project, replace(request, cases=cases))
    pairs, seconds = gate.next_pairs(transaction, work)
    if not pairs:
        jobs.finish(transaction, job)
        return None
    request = replace(request, cases=tuple(pairs), seconds=seconds)
    return Assignment(job, work.number, tasks.measure_project, request, may_put_off=False)


def _built_in_round(transaction: Transaction, work: Work) -> Assignment:
    if work.plan is None:
        node = nodes.get(transaction, work.node)
        hardware = node.usable_cores, node.numa_nodes, len(node.gpus)
        plan = planning.plan(work.request, work.run, *hardware)
        work = jobs.set_plan(transaction, work, vars(plan))
    request = RoundRequest(tuple(_due(transaction, work)), work.request.case_timeout)
    return Assignment(work.job, work.number, tasks.measure, request)


def _due(transaction: Transaction, work: Work) -> list[str]:
    """The round's cases, without those that an earlier round ruled out."""
    assert work.plan
    ruled_out = jobs.ruled_out(transaction, work)
    names = (work.plan["cases"][index] for index in work.plan["rounds"][work.number])
    return [name for name in names if name not in ruled_out]


def report_of(answer: object) -> RoundReport:
    report = answer.round if isinstance(answer, Listing | Timings) else answer
    assert isinstance(report, RoundReport)
    return report


def commit(
    transaction: Transaction, job: int, number: int, answer: object, doubt: str | None
) -> bool:
    """False if the round is stored already, or its job has ended."""
    work = jobs.at_round(transaction, job, number)
    if not work:
        return False
    report = report_of(answer)
    if isinstance(answer, Listing) and not answer.failure:
        names = [case.name for side in answer.sides for case in side]
        patterns = work.request.patterns
        plan = {"matched": [it for it in patterns if any(results.wanted([it], n) for n in names)]}
        if work.request.gate:
            trials.add(
                transaction, job, open_trials(answer.sides, patterns, work.request.gate.shard)
            )
            work = jobs.set_plan(transaction, work, plan)
        else:
            work = jobs.set_plan(transaction, work, plan | project.plan(work, answer.sides[0]))
            report = replace(report, outcomes=project.unlisted(answer.sides[0], patterns))
    elif isinstance(answer, Timings) and work.request.gate:
        gate.store_pairs(transaction, work, answer.cases)
    elif isinstance(answer, Timings):
        report = replace(report, outcomes=project.outcomes(work, answer))
    rounds.store(transaction, work, report, project.specs(work, report.outcomes), doubt)
    if isinstance(answer, Listing) and answer.failure:
        jobs.fail(transaction, job, answer.failure)
    return True
