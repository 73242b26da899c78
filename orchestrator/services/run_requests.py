"""Turns a run's options into its request. An option that would have no effect is refused.

Every front end's options pass through here, so a front end passes on all that it was given.
"""

import logging

from benchfleet.agent.errors import BadInput
from benchfleet.kernels.case import MAX_THREADS
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.jobs import BranchRun, KernelRun
from benchfleet.orchestrator.model.options import KernelSettings, RunOptions

_log = logging.getLogger(__name__)


def request_for(options: RunOptions) -> Request:
    """Return the request for the built-in suites, or for a git URL."""
    if options.revision is not None:
        raise BadInput(f'the revision "{options.revision}" names no commit of a checkout')
    if options.repository is not None:
        refuse_built_in_settings(options)
        (of_branch := BranchRun.of(options)).check()
        return of_branch
    if options.branch:
        raise BadInput(
            f'the branch "{options.branch}" needs a repository: give its git URL, or leave the '
            "branch out to measure the built-in suites"
        )
    (built_in := KernelRun.of(options)).check()
    _refuse_overridden_settings(built_in)
    # Version 0.2.0 promises that a profile gives way to patterns, so this cannot be refused.
    if options.patterns and options.profile != KernelSettings.profile:
        _log.warning("The %s profile is left out, since cases are named.", options.profile)
    return built_in


def refuse_built_in_settings(options: RunOptions) -> None:
    """Refuse the settings that a run of a project has no use for."""
    given = [
        name.replace("_", " ")
        for name, default in vars(KernelSettings()).items()
        if getattr(options, name) != default
    ]
    if given:
        raise BadInput(
            f"only the built-in suites take the {' and '.join(given)} option: leave that out, "
            "since a project's benchfleet.toml says how it is measured"
        )


def _refuse_overridden_settings(request: KernelRun) -> None:
    """Refuse thread counts, or a level, that no case would get."""
    if not (request.threads or request.isa):
        return
    cases = request.cases({"performance": MAX_THREADS}, numa_nodes=1, gpus=1)
    settings = [case.settings for case in cases if not case.on_device]
    why = "each of these cases names its own, or runs on a device"
    if request.threads and not any(setting.threads in request.threads for setting in settings):
        raise BadInput(f"the thread counts would have no effect: {why}")
    if request.isa and not any(setting.isa == request.isa for setting in settings):
        raise BadInput(f"the level {request.isa} would have no effect: {why}")
