"""Lets a command that is about to measure get this machine ready while the command still loads."""

from contextlib import AbstractContextManager, nullcontext

from benchfleet.orchestrator.services import Lab


def head_start(lab: Lab) -> AbstractContextManager[None]:
    """Return a context for a command's runs. Enter it before the first use of a service.

    It does not ask whether the database has a fleet, since opening that takes most of the time.
    """
    if lab.is_remote:
        return nullcontext()
    from benchfleet.orchestrator.fleet.standby import standing_by

    return standing_by()
