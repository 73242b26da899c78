"""Submitting and following runs. On a fleet, that takes nothing but the database."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.agent.machine.probe import host_name
from benchfleet.agent.names import check_name
from benchfleet.agent.node import NodeSettings
from benchfleet.orchestrator.fleet import planning
from benchfleet.orchestrator.fleet.embedded import run_here
from benchfleet.orchestrator.fleet.lease import Lease
from benchfleet.orchestrator.records import Kind, Request, RunRecord, State
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable, Transaction

Watch = Callable[[RunRecord], None]

_log = logging.getLogger(__name__)
_POLL_EVERY = 0.25  # Seconds.
_GATE_LEASE = 30  # Seconds.
_PATIENCE = 600  # Seconds, with a database or a coordinator that is away.


def check_on_fleet(transaction: Transaction, request: Request) -> None:
    """Refuse now what the coordinator would refuse."""
    planning.check(request)
    if not leases.is_fleet(transaction):
        raise BadInput(
            "no fleet uses this database, so nothing would take the work: see `benchfleet serve`"
        )
    planning.targets(request, [node for node in nodes.list_nodes(transaction) if node.in_fleet])


def submit(database: Database, request: Request) -> int:
    with database.writing() as transaction:
        return _submit(transaction, request)


def _submit(transaction: Transaction, request: Request) -> int:
    if leases.coordinator_is_down(transaction):
        raise BenchfleetError(
            "this is a fleet's database, and its coordinator is down: start `benchfleet serve`, "
            "or measure this machine with --local"
        )
    check_on_fleet(transaction, request)
    return runs.submit(transaction, request)


def follow(database: Database, run: int, watch: Watch, timeout: float = math.inf) -> RunRecord:
    """Wait for a run's end, through restarts of the database and of the coordinator."""
    deadline, good_at, last_trouble = time.monotonic() + timeout, time.monotonic(), None
    while True:
        try:
            record, trouble = _look(database, run)
            watch(record)
            if record.state.ended:
                return record
        except DatabaseUnavailable as error:
            trouble = str(error)
        if not trouble:
            good_at = time.monotonic()
        elif time.monotonic() > good_at + _PATIENCE:
            raise BenchfleetError(f"{trouble}. Run {run} goes on once that is mended")
        elif not last_trouble:
            _log.info("%s; waiting", trouble)
        if time.monotonic() > deadline:
            raise TimeoutError(f"run {run} has not ended")
        last_trouble = trouble
        time.sleep(_POLL_EVERY)


def _look(database: Database, run: int) -> tuple[RunRecord, str | None]:
    end_abandoned(database)
    with database.reading() as transaction:
        record = runs.get(transaction, run)
        served = leases.holder(transaction, leases.of_run(run) if record.local else leases.FLEET)
    return record, None if served else "the coordinator is down"


def end_abandoned(database: Database) -> None:
    """Without a coordinator, nobody else would. A role that may not write leaves it."""
    with database.reading() as transaction:
        needed = runs.abandoned(transaction, local_only=True)
    if needed:
        with suppress(BenchfleetError), database.writing() as transaction:
            runs.end_abandoned(transaction, local_only=True)


def carry_out(
    database: Database, request: Request, watch: Watch, *, local: bool, node: str | None = None
) -> RunRecord:
    """On the fleet if the database has one, else on this machine. An interruption cancels it."""
    planning.check(request)
    with database.reading() as transaction:
        local = local or not leases.is_fleet(transaction)
    if local:
        check_name(node or host_name(), "the node's name")
        return run_here(database, request, NodeSettings(node or host_name()), watch)
    if node:
        raise BadInput(f"--node names this machine: add --local, or choose with --on node={node}")
    with database.writing() as transaction:
        run = _submit(transaction, request)
        # A CI job that is killed outright cannot cancel its gate; then its lease runs out.
        lease = Lease(database, leases.of_run(run), _GATE_LEASE)
        if request.gate:
            lease.take(transaction)
    with lease if request.gate else nullcontext():
        try:
            return follow(database, run, watch)
        except KeyboardInterrupt:
            cancel(database, run, "interrupted")
            raise


def cancel(database: Database, run: int, reason: str = "by request") -> bool:
    """False if it had ended."""
    with database.writing() as transaction:
        runs.get(transaction, run)
        return runs.end(transaction, run, State.CANCELLED, reason)


def request_to_retry(record: RunRecord) -> Request:
    """The same again, on the nodes that did not finish; if all did, on all."""
    if not record.state.ended:
        raise BadInput(f"run {record.id} is still {record.state}: cancel it first")
    if record.unreadable:
        raise BadInput(f"run {record.id} cannot be retried: {record.unreadable}")
    if record.kind != Kind.MEASURE:
        raise BadInput(f"run {record.id} is of kind {record.kind}, which cannot be retried")
    if record.local and (
        other := next((it.node for it in record.jobs if it.node != host_name()), None)
    ):
        raise BadInput(f"run {record.id} was local to {other}: retry it there")
    unfinished = tuple(job.node for job in record.jobs if job.state != State.DONE)
    return replace(record.request, only_nodes=unfinished or record.request.only_nodes)
