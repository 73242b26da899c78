"""A run with no fleet: the same coordinator, on a private loopback Ray, for that run alone."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import LOOPBACK
from benchfleet.agent.cluster.daemons import Daemons, Launch, private_folder
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.bench import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.fleet.lease import Lease
from benchfleet.orchestrator.fleet.ray_cluster import connect, load_ray
from benchfleet.orchestrator.history import detection, webhook
from benchfleet.orchestrator.records import Request, RunRecord, State
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.database import Database

_TOKEN = secrets.token_hex(32)  # One for the process, since Ray keeps the first that it reads.


def run_here(
    database: Database, request: Request, node: NodeSettings, watch: Callable[[RunRecord], None]
) -> RunRecord:
    """Queue a run and carry it out. If that is interrupted, the finished rounds stay."""
    webhook.configured()
    machine = describe(node) if request.selector else None
    with database.writing() as transaction:
        if machine:
            nodes.register(transaction, node.name, machine)
            selector.choose(
                request.selector,
                [it for it in nodes.list_nodes(transaction) if it.name == node.name],
            )
        runs.end_abandoned(transaction, local_only=True)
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
    access.write_token(_TOKEN)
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
            detection.after_run(database, run)
            return record
