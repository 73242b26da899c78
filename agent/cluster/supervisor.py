"""Keeps this machine in a fleet. Ray's node exits whenever it loses the head, and stays out."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from benchfleet.agent.builds.environment import warn_of_withheld
from benchfleet.agent.cluster.addresses import route_to
from benchfleet.agent.cluster.daemons import Daemons, Launch, RayDidNotStart
from benchfleet.agent.cluster.settings import AgentSettings
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 2  # The pause after a failed attempt to join.


def _probe(node: NodeSettings) -> Machine:
    """A probe may be killed, as when memory is short. Only repeated failure ends the agent."""
    for _ in range(2):
        with suppress(BenchfleetError):
            return describe(node)
    return describe(node)


def supervise(
    settings: AgentSettings, on_attempt: Callable[[str | None], object] = lambda _: None
) -> None:
    """Join the head, and rejoin until it is time to leave. Raise BadInput if that cannot help.

    `on_attempt` gets why an attempt to join failed, or None if it worked.
    """
    settings.check()
    (access := settings.access()).check()
    node, head, patience = settings.node(), settings.head, settings.leave_after
    if node.allow_projects:
        warn_of_withheld(node.variables)
    cpu, last_error, active_at = _probe(node).cpu, None, time.monotonic()
    for attempt in count():
        try:
            address, host = route_to(head)
            with Daemons(Launch(host, join=address), access, node) as daemons:
                daemons.address()
                _log.info("joined %s as %s (%s)", head, node.name, cpu.name)
                on_attempt(last_error := None)
                if daemons.wait_until_idle(patience):
                    _log.info("leaving, after %.0f s without work", patience)
                    return
            _log.info("lost the head; joining again")
            active_at = time.monotonic()
        except BadInput:
            raise
        except (BenchfleetError, OSError) as error:  # The latter for a full disk.
            if patience is not None and time.monotonic() > active_at + patience:
                raise
            if str(error) != last_error and (attempt or not isinstance(error, RayDidNotStart)):
                _log.info("%s. Trying again every %d s.", error, _RETRY_SECONDS)
                on_attempt(last_error := str(error))
            time.sleep(_RETRY_SECONDS)
