"""A run with no fleet: the same coordinator, on this machine, for that run alone."""

from contextlib import ExitStack, suppress

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.fleet.coordinator import Coordinator
from benchfleet.orchestrator.fleet.lease import Lease
from benchfleet.orchestrator.fleet.local_cluster import local_cluster
from benchfleet.orchestrator.fleet.request import Loader, Request
from benchfleet.orchestrator.model.runs import Run, RunState, Watch
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.database import Database, DatabaseBusy

_LOOK_EVERY = 1  # Seconds, while a round goes on. Each look takes CPU time from its lanes.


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
            cluster = cleanup.enter_context(local_cluster(node))
            coordinator = Coordinator(database, cluster, load, only_run=run)
            coordinator.membership.update()  # Or the first step would wait with nothing begun.
            while True:
                with suppress(DatabaseBusy):  # The coordinator holds its rounds meanwhile.
                    coordinator.step(wait=_LOOK_EVERY)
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
