"""A fleet's coordinator, which runs until it is stopped."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from benchfleet.agent import VERSION
from benchfleet.agent.cluster.access import VERSION_LABEL, Access
from benchfleet.agent.cluster.addresses import listenable, route_to
from benchfleet.agent.cluster.daemons import Daemons, Launch, private_folder
from benchfleet.agent.errors import BenchfleetError
from benchfleet.orchestrator.fleet import lease, schedules
from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.fleet.ray_cluster import connect, load_ray
from benchfleet.orchestrator.history import detection, webhook
from benchfleet.orchestrator.projects import following
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable

_log = logging.getLogger(__name__)
_CHORES_EVERY = 2  # Seconds.
_REJOINING = 45  # Seconds that agents may take to find a head that has restarted.


def serve(
    database: Database,
    access: Access,
    listen: tuple[str, int],
    attach_to: str | None,
    announce: Callable[[str], None],
) -> NoReturn:
    """Start a Ray head, or join the cluster at `attach_to`. `announce` gets the head's address."""
    webhook.configured()
    with database.reading() as transaction:
        stays_a_fleets = leases.is_fleet(transaction)
    try:
        with (
            _hold(database) as held,
            _daemons(access, listen, attach_to) as daemons,
            connect(load_ray(access), daemons) as cluster,
        ):
            stays_a_fleets = True
            announce(daemons.address())
            _coordinate(database, Coordinator(database, cluster, grace=_REJOINING), held)
    finally:
        if not stays_a_fleets:  # It never came up, so `run` goes on measuring this machine.
            with database.writing() as transaction:
                leases.forget_fleet(transaction)


def _daemons(access: Access, listen: tuple[str, int], attach_to: str | None) -> Daemons:
    if attach_to:
        join, host = route_to(attach_to)
    else:
        join, host = None, listenable(*listen)
        if not access.token_file.exists():
            access.write_token()
    access.check()
    labels = {VERSION_LABEL: VERSION}
    return Daemons(Launch(str(private_folder()), host, listen[1], join, labels), access, node=None)


def _hold(database: Database) -> lease.Lease:
    """A coordinator that was killed leaves a lease that runs out; a live one renews it."""
    wanted, first_seen = lease.Lease(database, leases.FLEET), None
    while True:
        with database.writing() as transaction:
            if wanted.take(transaction):
                nodes.mark_offline(transaction)
                return wanted
            holder = leases.holder(transaction, leases.FLEET)
            expiry = leases.expiry(transaction, leases.FLEET)
        if first_seen is None:
            _log.info("%s holds this database; waiting to see whether it is alive", holder)
        elif expiry > first_seen:
            raise BenchfleetError(f"another coordinator is serving {database}: {holder}")
        first_seen = first_seen or expiry
        time.sleep(0.5)


def _detect(database: Database, run: int) -> None:
    try:
        detection.after_run(database, run)
    except Exception as error:  # The next run of these series looks again.
        _log.warning("could not look for changes after run %d: %s", run, error)


def _fetch(database: Database) -> None:
    try:
        following.fetch_waiting(database)
    except DatabaseUnavailable:
        pass
    except Exception:
        _log.exception("could not fetch a run's sources")


def _coordinate(database: Database, coordinator: Coordinator, held: lease.Lease) -> NoReturn:
    chores_due, away = 0.0, False
    detector = ThreadPoolExecutor(1)  # So that no round waits for a detection.
    fetcher = ThreadPoolExecutor(1)
    fetching = fetcher.submit(_fetch, database)
    while not held.lost:
        try:
            if time.monotonic() >= chores_due:
                schedules.fire_due(database)
                with database.writing() as transaction:
                    runs.end_abandoned(transaction)
                fetching = fetcher.submit(_fetch, database) if fetching.done() else fetching
                chores_due = time.monotonic() + _CHORES_EVERY
            for run in coordinator.step():
                detector.submit(_detect, database, run)
        except DatabaseUnavailable as error:
            if not away:
                _log.info("%s. Finished rounds are held until it is back.", error)
            # No gate could renew its lease meanwhile, so none is taken for abandoned at once.
            away, chores_due = True, time.monotonic() + lease.SECONDS
            time.sleep(1)
        else:
            if away:
                _log.info("the database is back")
            away = False
    raise BenchfleetError("another coordinator took over while this one could not renew its lease")
