"""Makes a database a fleet's: takes its lease, and starts or joins a Ray cluster."""

import logging
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager

from benchfleet.agent import VERSION
from benchfleet.agent.cluster.access import VERSION_LABEL, Access
from benchfleet.agent.cluster.addresses import LOOPBACK, listenable, route_to
from benchfleet.agent.cluster.daemons import Daemons, Launch
from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.fleet.cluster import Cluster
from benchfleet.orchestrator.fleet.lease import Lease
from benchfleet.orchestrator.fleet.ray_cluster import connect, load_ray
from benchfleet.orchestrator.model.enrolments import Head
from benchfleet.orchestrator.store import enrolments, leases, nodes
from benchfleet.orchestrator.store.database import Database

_log = logging.getLogger(__name__)
INSTALLED = "benchfleet {} on Python {}.{}".format(VERSION, *sys.version_info)


@contextmanager
def fleet(
    database: Database, access: Access, listen: tuple[str, int], attach_to: str | None
) -> Iterator[tuple[Lease, Cluster, Head]]:
    """Yield the fleet's lease, its cluster, and how nodes join it."""
    with database.reading() as transaction:
        stays_a_fleets = leases.is_fleet(transaction)
    try:
        with (
            _hold(database) as held,
            _daemons(access, listen, attach_to) as daemons,
            connect(load_ray(daemons.access), daemons) as cluster,
        ):
            stays_a_fleets = True
            program = f"{sysconfig.get_path('scripts')}/benchfleet"
            token_file, has_own_tls = str(access.token_file), bool(access.tls_folder)
            head = Head(daemons.address(), token_file, program, INSTALLED, has_own_tls)
            with database.writing() as transaction:
                enrolments.set_head(transaction, head)
            yield held, cluster, head
    finally:
        if not stays_a_fleets:  # It never came up, so `run` goes on measuring this machine.
            with database.writing() as transaction:
                leases.forget_fleet(transaction)


def _daemons(access: Access, listen: tuple[str, int], attach_to: str | None) -> Daemons:
    join, host = route_to(attach_to) if attach_to else (None, listenable(*listen))
    if not (attach_to or access.token_file.exists()):
        access.write_token()
    access.check()
    if not (attach_to or host == LOOPBACK or access.is_for_tls_only()):
        _log.warning(
            "%s was not written by this version, so it may have travelled in clear. To replace "
            "it, delete it and start again, and then give the nodes the new one.",
            access.token_file,
        )
    labels = {VERSION_LABEL: VERSION}
    return Daemons(Launch(host, listen[1], join, labels), access, node=None)


def _hold(database: Database) -> Lease:
    """Take the fleet's lease. One whose holder was killed runs out; a live holder renews it."""
    wanted, first_seen = Lease(database, leases.FLEET), None
    while True:
        with database.writing() as transaction:
            if wanted.take(transaction):
                nodes.mark_offline(transaction)
                enrolments.set_head(transaction, None)
                return wanted
            holder = leases.holder(transaction, leases.FLEET)
            expiry = leases.expiry(transaction, leases.FLEET)
        if first_seen is None:
            _log.info("%s holds this database; waiting to see whether it is alive", holder)
        elif expiry > first_seen:
            raise BenchfleetError(f"another coordinator is serving {database}: {holder}")
        first_seen = first_seen or expiry
        time.sleep(0.5)
