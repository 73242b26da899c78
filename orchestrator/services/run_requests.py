"""Turns an order into the request that is stored. An option that would have no effect is refused.

Every front end's options pass through here, so a front end passes on all that it was given.
"""

import logging
from dataclasses import replace
from typing import Any, TypeVar

from benchfleet.agent.errors import BadInput
from benchfleet.agent.projects import config
from benchfleet.agent.setups import named_in
from benchfleet.kernels.case import MAX_THREADS
from benchfleet.kernels.vector.target import ALL_LEVELS
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.jobs import BranchRun, Check, KernelRun, ProjectRun
from benchfleet.orchestrator.jobs.bisection_step import BisectionStep
from benchfleet.orchestrator.jobs.gate import Gate, GateToExplain
from benchfleet.orchestrator.jobs.profiles import ProfileOne
from benchfleet.orchestrator.jobs.ranking import KernelRanking, ProjectRanking
from benchfleet.orchestrator.model.options import KernelSettings
from benchfleet.orchestrator.model.orders import (
    NewCheck,
    NewExplanations,
    NewGate,
    NewProfile,
    NewRanking,
    NewRun,
    Order,
    Retry,
)
from benchfleet.orchestrator.model.runs import MEASURE, RunState, Source
from benchfleet.orchestrator.model.verdicts import GateSettings
from benchfleet.orchestrator.services import Lab
from benchfleet.orchestrator.services.gate_settings import settings_of

R = TypeVar("R", bound=Request)
_log = logging.getLogger(__name__)


def request_for(lab: Lab, order: Order) -> Request:
    if isinstance(order, NewRun | NewGate):
        _refuse_unused_levels(order)
    match order:
        case NewRun():
            return run_request(order)
        case NewGate():
            return _gate(order)
        case NewProfile():
            allowance = lab.explanations.allowance_for_one(order)
            return of_sources(ProfileOne, order, (order.source,), **allowance)
        case NewRanking():
            return _ranking(order)
        case NewCheck():
            return Check.of(order)
        case NewExplanations():
            return lab.explanations.request(order)
        case Retry():
            return _retry(lab, order.run)


def of_sources(kind: type[R], asked: object, sources: tuple[Source, ...], **more: Any) -> R:
    """Return a request for some revisions of a project, of which head is the last."""
    project = config.parse(sources[-1].config).project
    return kind.of(asked, project=project, sources=sources, **more)


def run_request(order: NewRun) -> Request:
    if order.source and (order.repository is not None or order.branch):
        raise BadInput("give a source or a repository, not both")
    if order.source:
        order.refuse_built_in_settings()
        return of_sources(ProjectRun, order, (order.source,))
    if order.repository is not None:
        order.refuse_built_in_settings()
        (of_branch := BranchRun.of(order)).check()
        return of_branch
    if order.branch:
        raise BadInput(
            f'the branch "{order.branch}" needs a repository: give its git URL, or leave the '
            "branch out to measure the built-in suites"
        )
    (built_in := KernelRun.of(order)).check()
    _refuse_overridden_settings(built_in)
    # Version 0.2.0 promises that a profile gives way to patterns, so this cannot be refused.
    if order.patterns and order.profile != KernelSettings.profile:
        _log.warning("The %s profile is left out, since cases are named.", order.profile)
    return built_in


def _gate(order: NewGate) -> Gate:
    sources = order.base, order.head
    if order.kind == "bisect":  # The search sets its own threshold, whatever the commits say.
        settings = GateSettings(on=order.on, budget=order.budget, bisecting=True)
        settings = settings.with_threshold(order.threshold, order.metrics)
        return of_sources(BisectionStep, order, sources, gate=settings)
    settings = settings_of(order.base, order)
    if order.kind == "explain":
        return of_sources(GateToExplain, order, sources, gate=replace(settings, on=order.on))
    usual = config.parse(order.base.config).gate
    setups = {
        "isa": order.isa or tuple(usual.isa),
        "variants": order.variants or tuple(usual.variant),
    }
    return of_sources(Gate, order, sources, gate=settings, **setups)


def _ranking(order: NewRanking) -> Request:
    if not order.competitors:
        raise BadInput("name the cases to rank, as in: benchfleet rank 'native/dot_{}/*'")
    more: dict[str, Any] = {"patterns": (order.competitors.replace("{}", "*"),)}
    if order.source:
        return of_sources(ProjectRanking, order, (order.source,), **more)
    return KernelRanking.of(order, **more)


def _retry(lab: Lab, run: int) -> Request:
    old = lab.runs.get(run)
    if not old.state.ended:
        raise BadInput(f"run {run} is still {old.state}: cancel it first")
    if old.kind != MEASURE:
        raise BadInput(f"run {run} is of kind {old.kind}, which cannot be retried")
    request = lab.runs.request_of(run)
    unfinished = tuple(job.node for job in old.jobs if job.state != RunState.DONE)
    return replace(request, only_nodes=unfinished or request.only_nodes)


def _refuse_unused_levels(order: NewRun | NewGate) -> None:
    named = [named_in([pattern], "isa") for pattern in order.patterns]
    unused = set(order.isa) - {ALL_LEVELS} - {level for levels in named for level in levels}
    if named and all(named) and unused:
        raise BadInput(f"the level {min(unused)} would have no effect: each pattern names its own")


def _refuse_overridden_settings(request: KernelRun) -> None:
    """Refuse thread counts, or a level, that no case would get."""
    if not (request.threads or request.isa):
        return
    levels = request.levels_on(None)
    cases = request.cases({"performance": MAX_THREADS}, numa_nodes=1, gpus=1, levels=levels)
    settings = [case.settings for case in cases if not case.on_device]
    why = "each of these cases names its own, or runs on a device"
    if request.threads and not any(setting.threads in request.threads for setting in settings):
        raise BadInput(f"the thread counts would have no effect: {why}")
    if request.isa and not any((setting.isa or "") in levels for setting in settings):
        raise BadInput(f"the level {','.join(request.isa)} would have no effect: {why}")
