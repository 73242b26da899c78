"""Submitting and following runs. On a fleet, that takes nothing but the database."""

import logging
import math
import time
from contextlib import nullcontext, suppress

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.fleet.lease import Lease
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.runs import Run, RunState, Watch
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable, Transaction

_log = logging.getLogger(__name__)
_POLL_EVERY = 0.25  # Seconds: progress looks live, for a few small queries.
_ATTENDED_LEASE = 30  # Seconds after which a gate whose command was killed is cancelled.
_PATIENCE = 600  # Seconds, with a database or a coordinator that is away.


def targets(transaction: Transaction, request: Request) -> list[Node]:
    """Return the nodes that a request would get now, or refuse what the coordinator would."""
    request.check()
    if not leases.is_fleet(transaction):
        raise BadInput(
            "no fleet uses this database, so nothing would take the work: see `benchfleet serve`"
        )
    return request.targets([node for node in nodes.list_nodes(transaction) if node.in_fleet])


def submit(transaction: Transaction, request: Request) -> int:
    if leases.coordinator_is_down(transaction):
        raise BenchfleetError(
            "this is a fleet's database, and its coordinator is down: start `benchfleet serve`, "
            "or measure this machine with --local"
        )
    targets(transaction, request)
    return runs.submit(transaction, request.submission())


def run_on_fleet(database: Database, request: Request, watch: Watch) -> Run:
    """Queue a run and wait for its end. An interruption cancels it."""
    with database.writing() as transaction:
        run = submit(transaction, request)
        # A CI job that is killed outright cannot cancel its gate; then its lease runs out.
        lease = Lease(database, leases.of_run(run), _ATTENDED_LEASE)
        if request.attended:
            lease.take(transaction)
    with lease if request.attended else nullcontext():
        try:
            return follow(database, run, watch)
        except KeyboardInterrupt:
            cancel(database, run, "interrupted")
            raise


def follow(database: Database, run: int, watch: Watch, timeout: float = math.inf) -> Run:
    """Wait for a run's end, through restarts of the database and of the coordinator."""
    deadline, good_at, last_obstacle = time.monotonic() + timeout, time.monotonic(), None
    while True:
        try:
            record, obstacle = _look(database, run)
            watch(record)
            if record.state.ended:
                return record
        except DatabaseUnavailable as error:
            obstacle = str(error)
        if not obstacle:
            good_at = time.monotonic()
        elif time.monotonic() > good_at + _PATIENCE:
            raise BenchfleetError(f"{obstacle}. Run {run} goes on once that is mended")
        elif not last_obstacle:
            _log.info("%s; waiting", obstacle)
        if time.monotonic() > deadline:
            raise TimeoutError(f"run {run} has not ended")
        last_obstacle = obstacle
        time.sleep(_POLL_EVERY)


def _look(database: Database, run: int) -> tuple[Run, str | None]:
    end_abandoned(database)
    with database.reading() as transaction:
        record = runs.get(transaction, run)
        served = leases.holder(transaction, leases.of_run(run) if record.local else leases.FLEET)
    return record, None if served else "the coordinator is down"


def end_abandoned(database: Database) -> None:
    """End the local runs whose command was killed, if this role may write."""
    with database.reading() as transaction:
        needed = runs.abandoned(transaction, local_only=True)
    if needed:
        with suppress(BenchfleetError), database.writing() as transaction:
            runs.end_abandoned(transaction, local_only=True)


def cancel(database: Database, run: int, reason: str) -> bool:
    """Stop a run, and return whether it was still open."""
    with database.writing() as transaction:
        return runs.end(transaction, runs.get(transaction, run).id, RunState.CANCELLED, reason)
