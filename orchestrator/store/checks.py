"""What checks have measured of nodes, and their verdicts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, func, select, update

from benchfleet.agent.parts.messages import PartReading
from benchfleet.orchestrator.model.checks import Finding, NodeCheck
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.public import from_stored, to_stored
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.nodes import id_by_name

_MOST_TWINS = 40  # Those that were checked last.


class Earlier(NamedTuple):
    """What a node's last finished check has left for the next."""

    summary: NodeCheck | None
    past: dict[str, Any]
    typical: dict[str, Any]


def _of_jobs(*columns: Any) -> Select[*tuple[Any, ...]]:
    return select(*columns).select_from(db.Check).join(db.Job).join(db.Node)


def _last_of_each_node(*conditions: Any) -> Any:
    last = select(func.max(db.Check.job_id)).join(db.Job).where(*conditions)
    return db.Check.job_id.in_(last.group_by(db.Job.node_id))


def readings(transaction: Transaction, job: int) -> list[PartReading]:
    stored = transaction.scalar(select(db.Check.readings).filter_by(job_id=job))
    return from_stored(list[PartReading], stored or [])


def set_readings(
    transaction: Transaction, job: int, found: Sequence[PartReading], typical: dict[str, Any]
) -> None:
    transaction.merge(db.Check(job_id=job, readings=to_stored(found), typical=to_stored(typical)))
    transaction.flush()


def set_verdicts(
    transaction: Transaction, job: int, found: Sequence[Finding], summary: NodeCheck, past: object
) -> None:
    parts = {"findings": found, "summary": summary, "past": past}
    transaction.execute(update(db.Check).filter_by(job_id=job).values(to_stored(parts)))


def set_summary(transaction: Transaction, job: int, summary: NodeCheck) -> None:
    transaction.execute(update(db.Check).filter_by(job_id=job).values(summary=to_stored(summary)))


def earlier(transaction: Transaction, node: str) -> Earlier:
    query = _of_jobs(db.Check.summary, db.Check.past, db.Check.typical)
    query = query.where(db.Job.node_id == id_by_name(node), db.Check.summary.is_not(None))
    if not (row := transaction.execute(query.order_by(db.Check.job_id.desc()).limit(1)).first()):
        return Earlier(None, {}, {})
    return Earlier(from_stored(NodeCheck, row.summary), row.past, row.typical)


def twins(transaction: Transaction, cpu: str | None) -> dict[str, dict[str, Any]]:
    """Return the typical figures of the nodes with a cpu. A check that is under way counts."""
    query = _of_jobs(db.Node.name, db.Check.typical).join(db.Cpu, db.Node.cpu_id == db.Cpu.id)
    query = query.where(db.Cpu.key == cpu, db.Node.mode != NodeMode.RETIRED, _last_of_each_node())
    query = query.order_by(db.Check.job_id.desc()).limit(_MOST_TWINS + 1)
    return dict(transaction.execute(query).all())


def latest(transaction: Transaction) -> dict[str, NodeCheck]:
    """Return how each node stands that was ever checked."""
    return _summaries(transaction, _last_of_each_node(db.Check.summary.is_not(None)))


def summaries(transaction: Transaction, run: int) -> dict[str, NodeCheck]:
    return _summaries(transaction, db.Job.run_id == run, db.Check.summary.is_not(None))


def _summaries(transaction: Transaction, *conditions: Any) -> dict[str, NodeCheck]:
    rows = transaction.execute(_of_jobs(db.Node.name, db.Check.summary).where(*conditions))
    return {name: from_stored(NodeCheck, summary) for name, summary in rows}


def findings(transaction: Transaction, run: int, node: str | None = None) -> list[Finding]:
    query = _of_jobs(db.Node.name, db.Check.findings).where(db.Job.run_id == run)
    rows = transaction.execute(query.where(db.Node.name == node) if node else query)
    return [
        from_stored(Finding, finding | {"node": name})  # A restore may have renamed it.
        for name, stored in rows
        for finding in stored or ()
    ]
