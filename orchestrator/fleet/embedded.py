"""A run with no fleet: the same coordinator, on a private loopback Ray, for that run alone."""

import secrets
from contextlib import ExitStack, suppress

from benchfleet.agent.cluster.access import Access
from benchfleet.agent.cluster.addresses import LOOPBACK
from benchfleet.agent.cluster.daemons import Daemons, Launch, private_folder
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.kernel_runner import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.cluster import Cluster
from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.fleet.lease import Lease
from benchfleet.orchestrator.fleet.ray_cluster import connect, load_ray
from benchfleet.orchestrator.fleet.request import Loader, Request
from benchfleet.orchestrator.model.runs import Run, RunState, Watch
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.database import Database, DatabaseBusy

_TOKEN = secrets.token_hex(32)  # One for the process, since Ray keeps the first that it reads.


def run_here(
    database: Database, request: Request, load: Loader, node: NodeSettings, watch: Watch
) -> Run:
    """Queue a run and carry it out. If that is interrupted, the finished rounds stay."""
    machine = describe(node) if request.selector else None
    with database.writing() as transaction:
        if machine:
            nodes.register(transaction, node.name, machine)
            selector.choose(request.selector, nodes.list_nodes(transaction, node.name))
        runs.end_abandoned(transaction, local_only=True)
        run = runs.submit(transaction, request.submission(), local=True)
        lease = Lease(database, leases.of_run(run))
        lease.take(transaction)
        queued = runs.get(transaction, run)
    with lease, ExitStack() as cleanup:
        try:
            watch(queued)
            coordinator = Coordinator(database, start_cluster(node, cleanup), load, only_run=run)
            while True:
                with suppress(DatabaseBusy):  # The coordinator holds its rounds meanwhile.
                    coordinator.step(wait=0.25)
                    if coordinator.membership.failure:
                        raise BenchfleetError(coordinator.membership.failure)
                    with database.reading() as transaction:
                        record = runs.get(transaction, run)
                    watch(record)
                    if record.state.ended:
                        return record
        except BaseException as error:
            broke = isinstance(error, Exception)
            ending = (RunState.FAILED, str(error)) if broke else (RunState.CANCELLED, "interrupted")
            with database.writing() as transaction:
                runs.end(transaction, run, *ending)
            raise


def start_cluster(node: NodeSettings, cleanup: ExitStack) -> Cluster:
    folder = private_folder()
    access = Access(folder / "token")
    access.write_token(_TOKEN)
    daemons = cleanup.enter_context(Daemons(Launch(str(folder), LOOPBACK), access, node))
    return cleanup.enter_context(connect(load_ray(access), daemons))
