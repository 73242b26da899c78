"""Keeps this machine in a fleet. Ray's node exits whenever it loses the head, and stays out."""

import logging
import time
from contextlib import suppress
from typing import NoReturn

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import route_to, split
from benchfleet.agent.cluster.daemons import Daemons, Launch, private_folder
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


def supervise(head: str, access: Access, node: NodeSettings) -> NoReturn:
    """Join the head, and rejoin for ever. Raise BadInput if trying again cannot help."""
    split(head)
    access.check()
    cpu, last_error = _probe(node).cpu, None
    while True:
        try:
            address, host = route_to(head)
            launch = Launch(str(private_folder()), host, join=address)
            with Daemons(launch, access, node) as daemons:
                daemons.address()
                _log.info("joined %s as %s (%s)", head, node.name, cpu.name)
                last_error = None
                daemons.wait()
            _log.info("lost the head; joining again")
        except BadInput:
            raise
        except (BenchfleetError, OSError) as error:  # The latter for a full disk.
            if str(error) != last_error:
                _log.info("%s. Trying again every %d s.", error, _RETRY_SECONDS)
            last_error = str(error)
            time.sleep(_RETRY_SECONDS)
