"""Keeps this machine in a fleet. Ray's node exits whenever it loses the head, and stays out."""

import logging
import time
from typing import NoReturn

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import route_to, split
from benchfleet.agent.cluster.daemons import Daemons, Launch, private_folder
from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.measure.bench import describe
from benchfleet.agent.node import NodeSettings

_log = logging.getLogger(__name__)
_RETRY_EVERY = 2  # Seconds.


def supervise(head: str, access: Access, node: NodeSettings) -> NoReturn:
    """Returns never; raises BadInput for a refusal that trying again cannot cure."""
    split(head)
    access.check()
    cpu, complaint = describe(node).cpu, None
    while True:
        try:
            address, own = route_to(head)
            with Daemons(Launch(str(private_folder()), own, join=address), access, node) as daemons:
                daemons.address()
                _log.info("joined %s as %s (%s)", head, node.name, cpu.name)
                complaint = None
                daemons.wait()
            _log.info("lost the head; joining again")
        except BadInput:
            raise
        except (BenchfleetError, OSError) as error:  # The latter for a full disk.
            if str(error) != complaint:
                _log.info("%s. Trying again every %d s.", error, _RETRY_EVERY)
            complaint = str(error)
            time.sleep(_RETRY_EVERY)
