"""A run with no fleet: the same coordinator, on a private loopback Ray, for that run alone."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.daemons import LOOPBACK, Daemons, Launch, private_folder
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.fleet.lease import Lease
from benchfleet.orchestrator.fleet.ray_cluster import connect, load_ray
from benchfleet.orchestrator.records import Request, RunRecord, State
from benchfleet.orchestrator.store import leases, runs
from benchfleet.orchestrator.store.database import Database


def run_here(
    database: Database, request: Request, node: NodeSettings, watch: Callable[[RunRecord], None]
) -> RunRecord:
    """Queue a run and carry it out. If that is interrupted, the finished rounds stay."""
    with database.writing() as transaction:
        runs.end_abandoned(transaction)
        run = runs.submit(transaction, request, local=True)
        lease = Lease(database, leases.of_run(run))
        lease.take(transaction)
        watch(runs.get(transaction, run))
    with lease, ExitStack() as cleanup:
        try:
            return _carry_out(database, run, _start(database, run, node, cleanup), watch)
        except BaseException as error:
            broke = isinstance(error, Exception)
            ending = (State.FAILED, str(error)) if broke else (State.CANCELLED, "interrupted")
            with database.writing() as transaction:
                runs.end(transaction, run, *ending)
            raise


def _start(database: Database, run: int, node: NodeSettings, cleanup: ExitStack) -> Coordinator:
    folder = private_folder()
    access = Access(folder / "token")
    access.token_file.write_text(secrets.token_hex(32))
    daemons = cleanup.enter_context(Daemons(Launch(str(folder), LOOPBACK), access, node))
    ray = load_ray(access)
    cluster = cleanup.enter_context(connect(ray, daemons))
    return Coordinator(database, cluster, only_run=run)


def _carry_out(
    database: Database, run: int, coordinator: Coordinator, watch: Callable[[RunRecord], None]
) -> RunRecord:
    while True:
        coordinator.step(wait=0.25)
        if coordinator.roster.trouble:
            raise BenchfleetError(coordinator.roster.trouble)
        with database.reading() as transaction:
            record = runs.get(transaction, run)
        watch(record)
        if record.state.ended:
            return record
