"""Queueing, attending and cancelling runs. On a fleet, that takes nothing but the database."""

from contextlib import suppress

from benchfleet.agent.errors import BadInput, BenchfleetError
from benchfleet.orchestrator.fleet.request import Request
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.store import leases, nodes, runs
from benchfleet.orchestrator.store.database import Database, Transaction, caller_of

ATTENDED_LEASE = 30  # Seconds after which a gate whose command was killed is cancelled.


def targets(transaction: Transaction, request: Request) -> list[Node]:
    """Return the nodes that a request would get now, or refuse what the coordinator would."""
    request.check()
    if not leases.is_fleet(transaction):
        raise BadInput(
            "no fleet uses this database, so nothing would take the work: see `benchfleet serve`"
        )
    return request.targets([node for node in nodes.list_nodes(transaction) if node.in_fleet])


def submit(transaction: Transaction, request: Request, schedule: str | None = None) -> int:
    if leases.coordinator_is_down(transaction):
        raise BenchfleetError(
            "this is a fleet's database, and its coordinator is down: start `benchfleet serve`, "
            "or measure this machine with --local"
        )
    if caller := caller_of(transaction):
        request.require_of(transaction, caller)
    targets(transaction, request)
    return runs.submit(transaction, request.submission(), schedule=schedule)


def begin_attending(transaction: Transaction, run: int, holder: str) -> None:
    """Take a gate's lease, which lasts until the gate ends.

    A CI job that is killed outright cannot cancel its gate. Then this lease runs out.
    """
    leases.take(transaction, leases.of_run(run), holder, ATTENDED_LEASE)


def attend(database: Database, run: int, holder: str) -> None:
    """Renew a gate's lease, if it is still this holder's."""
    with database.reading() as transaction:
        is_held = leases.last_holder(transaction, leases.of_run(run)) == holder
    if is_held:
        leases.renew(database, leases.of_run(run), holder, ATTENDED_LEASE)


def end_abandoned(database: Database) -> None:
    """End the local runs whose command was killed, if the database can be written."""
    with database.reading() as transaction:
        needed = runs.abandoned(transaction, local_only=True)
    if needed:
        with suppress(BenchfleetError), database.writing() as transaction:
            runs.end_abandoned(transaction, local_only=True)


def cancel(database: Database, run: int, reason: str) -> bool:
    """Stop a run, and return whether it was still open."""
    with database.writing() as transaction:
        return runs.end(transaction, runs.get(transaction, run).id, RunState.CANCELLED, reason)
