"""Chooses the next two revisions of a followed branch to measure against each other in pairs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from benchfleet.orchestrator.jobs import ProjectRun
from benchfleet.orchestrator.jobs.screening import Screening
from benchfleet.orchestrator.model.options import GateOptions
from benchfleet.orchestrator.model.runs import Run, RunState
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.gate_settings import settings_of
from benchfleet.orchestrator.store import nodes, runs, schedules
from benchfleet.orchestrator.store.database import Transaction

_RECENT_RUNS = 10  # Of a schedule. Older ones that were never screened are left to the history.


def queue_next(lab: Lab) -> None:
    """Queue at most one screening, on a node that has nothing else to do."""
    with lab._database.reading() as transaction:
        if any(not run.jobs for run in runs.list_open(transaction) if not run.local):
            return  # It may be about to take any node.
        request = next(_due(transaction), None)
    if request:
        with lab._database.writing() as transaction:
            runs.submit(transaction, request.submission())


def _due(transaction: Transaction) -> Iterator[Screening]:
    jobs = (job for run in runs.list_open(transaction) for job in run.jobs)
    busy = {job.node for job in jobs if not job.state.ended}
    willing = (node for node in nodes.list_nodes(transaction) if node.allow_projects)
    idle = {node.name for node in willing if node.state == "online"} - busy
    for schedule in schedules.list_schedules(transaction) if idle else ():
        recent = runs.of_schedule(transaction, schedule.name, _RECENT_RUNS)
        measured = [run for run in reversed(recent) if _nodes_done(run) and _is_of_a_branch(run)]
        for older, newer in pairwise(measured):
            (base,), asked = ProjectRun.read(older.request).sources, ProjectRun.read(newer.request)
            (head,), free = asked.sources, _nodes_done(older) & _nodes_done(newer) & idle
            if base.revision == head.revision or older.project != newer.project or not free:
                continue
            if not runs.has_compared(transaction, Screening.kind, older.id, newer.id):
                settings = replace(settings_of(base, GateOptions()), on=(), allow=())
                paired = {"sources": (base, head), "gate": settings, "only_nodes": (min(free),)}
                request = Screening.of(asked, **paired, scheduled_runs=(older.id, newer.id))
                yield replace(request, one_per_cpu=False, detached=True, background=True)


def _nodes_done(run: Run) -> set[str]:
    return {job.node for job in run.jobs if job.state == RunState.DONE and run.state.ended}


def _is_of_a_branch(run: Run) -> bool:
    """Return whether a run measured a commit of the branch that feeds its project's history."""
    sources = run.request.get("repository") and run.request.get("sources")
    return bool(sources and sources[0]["feeds_history"])
