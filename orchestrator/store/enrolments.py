"""The nodes that `nodes add` has enrolled, and the server that they join."""

from collections.abc import Mapping
from dataclasses import asdict

from sqlalchemy import delete, func, or_, select, update

from benchfleet.orchestrator.model.enrolments import SLURM, Absence, Enrolment, Head
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.runs import RunState
from benchfleet.orchestrator.store import leases, nodes
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction, id_of, now
from benchfleet.orchestrator.store.runs import OPEN

_NOT_YET = Absence("its Slurm job is starting")


def set_head(transaction: Transaction, head: Head | None) -> None:
    transaction.get_one(db.Lease, leases.FLEET).details = asdict(head) if head else None


def head(transaction: Transaction) -> Head | None:
    """Return the server, if it is up."""
    row = transaction.get(db.Lease, leases.FLEET)
    return (
        Head(**row.details)
        if row and row.details and leases.holder(transaction, row.name)
        else None
    )


def add(transaction: Transaction, name: str, how: Enrolment) -> None:
    node = transaction.get_one(db.Node, id_of(transaction, db.Node, {"name": name}))
    if node.mode == NodeMode.RETIRED and not transaction.get(db.Enrolment, node.id):
        node.mode = NodeMode.ACTIVE  # It was removed, and is wanted again.
    transaction.merge(db.Enrolment(node_id=node.id, address=how.address, settings=asdict(how)))
    if how.partition:  # It has to be chosen for work before it can join.
        node.in_fleet, node.labels, node.allow_projects = True, dict(how.labels), how.allow_projects


def remove(transaction: Transaction, name: str) -> None:
    transaction.execute(delete(db.Enrolment).filter_by(node_id=nodes.id_by_name(name)))
    nodes.set_mode(transaction, name, NodeMode.RETIRED)


def every(transaction: Transaction) -> dict[str, Enrolment]:
    query = select(db.Node.name, db.Enrolment.settings).join(db.Enrolment).order_by(db.Node.name)
    return {name: Enrolment(**settings) for name, settings in transaction.execute(query)}


def online(transaction: Transaction) -> set[str]:
    return set(transaction.scalars(select(db.Node.name).join(db.Enrolment).where(db.Node.online)))


def with_work(transaction: Transaction) -> set[str]:
    """Return the nodes that have a job which could go on now."""
    is_due = or_(db.Job.not_before.is_(None), db.Job.not_before <= now(transaction), db.Node.online)
    may_run = or_(db.Node.mode == NodeMode.ACTIVE, db.Job.state == RunState.RUNNING)
    query = select(db.Node.name).join(db.Job).where(db.Job.state.in_(OPEN), is_due, may_run)
    return set(transaction.scalars(query))


def last_job_was_cancelled(transaction: Transaction) -> set[str]:
    last = select(func.max(db.Job.id)).filter_by(node_id=db.Enrolment.node_id).scalar_subquery()
    query = (
        select(db.Node.name)
        .join(db.Enrolment)
        .join(db.Job, db.Job.id == last.correlate(db.Enrolment))
    )
    return set(transaction.scalars(query.where(db.Job.state == RunState.CANCELLED)))


def absences(transaction: Transaction) -> dict[str, Absence]:
    query = select(db.Node.name, db.Enrolment.absence).join(db.Enrolment)
    return {name: Absence(**absence) for name, absence in transaction.execute(query) if absence}


def set_absences(transaction: Transaction, new: Mapping[str, Absence]) -> None:
    old = absences(transaction)
    for name in (name for name in {*old, *new} if old.get(name) != new.get(name)):
        row = update(db.Enrolment).filter_by(node_id=nodes.id_by_name(name))
        transaction.execute(row.values(absence=asdict(new[name]) if name in new else None))


def of_slurm(transaction: Transaction) -> dict[str, Absence]:
    """Return why each Slurm node would be away, if it is."""
    query = select(db.Node.name, db.Enrolment.absence).join(db.Enrolment)
    rows = transaction.execute(query.where(db.Enrolment.address.startswith(SLURM)))
    return {name: Absence(**absence) if absence else _NOT_YET for name, absence in rows}


def is_between_rounds(transaction: Transaction, name: str) -> bool:
    """Return whether each open job of a node has been told to wait."""
    going = select(db.Job.id).filter_by(node_id=nodes.id_by_name(name), waiting_since=None)
    return transaction.scalar(going.where(db.Job.state.in_(OPEN)).limit(1)) is None
