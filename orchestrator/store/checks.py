"""What checks have measured of nodes, and their verdicts. A row has one kind of part of one job."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, exists, func, select, update

from benchfleet.agent.parts.messages import Kind, PartReading
from benchfleet.orchestrator.model.checks import CheckVerdict, Figures, Finding, NodeCheck, Standing
from benchfleet.orchestrator.model.nodes import NodeMode
from benchfleet.orchestrator.model.public import from_stored, to_stored
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.nodes import id_by_name

_MOST_TWINS = 40
_Query = Select[*tuple[Any, ...]]


def _select(*columns: Any) -> _Query:
    return select(*columns).select_from(db.Check).join(db.Job).join(db.Node)


def _last(query: _Query, *conditions: ColumnElement[bool]) -> _Query:
    """Narrow a query to the last row of each node and kind that meets some conditions."""
    last = select(func.max(db.Check.job_id).label("job"), db.Check.kind).join(db.Job)
    rows = last.where(*conditions).group_by(db.Job.node_id, db.Check.kind).subquery()
    return query.join(rows, and_(rows.c.job == db.Check.job_id, rows.c.kind == db.Check.kind))


def readings(
    transaction: Transaction, job: int, kinds: Collection[Kind] = tuple(Kind)
) -> list[PartReading]:
    query = select(db.Check.readings).where(db.Check.job_id == job, db.Check.kind.in_(kinds))
    stored = [reading for of_kind in transaction.scalars(query) for reading in of_kind]
    return from_stored(list[PartReading], stored)


def set_readings(
    transaction: Transaction, job: int, found: Sequence[PartReading], typical: Mapping[str, Figures]
) -> None:
    """Store all of a job's readings of one kind."""
    parts = {"readings": to_stored(found), "typical": to_stored(typical) or None}
    transaction.merge(db.Check(job_id=job, kind=found[0].kind, **parts))
    transaction.flush()


def set_verdicts(
    transaction: Transaction,
    job: int,
    kind: Kind,
    found: Sequence[Finding],
    standing: Standing,
    past: Mapping[str, Figures] | None = None,
) -> None:
    parts = {"verdict": standing.verdict, "standing": standing, "findings": found, "past": past}
    transaction.execute(update(db.Check).filter_by(job_id=job, kind=kind).values(to_stored(parts)))


def past(transaction: Transaction, node: str) -> dict[str, Figures]:
    """Return a node's last good values, by case."""
    query = _last(
        _select(db.Check.past), db.Job.node_id == id_by_name(node), db.Check.past.is_not(None)
    )
    stored = {case: was for of_kind in transaction.scalars(query) for case, was in of_kind.items()}
    return from_stored(dict[str, Figures], stored)


def twins(transaction: Transaction, cpu: str | None) -> dict[str, dict[str, Figures]]:
    """Return the typical figures of some nodes with a cpu. A check that is under way counts."""
    was_checked = exists().where(db.Job.node_id == db.Node.id, db.Check.job_id == db.Job.id)
    alike = select(db.Node.id).join(db.Cpu).where(db.Cpu.key == cpu, was_checked)
    alike = alike.where(db.Node.mode != NodeMode.RETIRED).order_by(db.Node.seen_at.desc())
    chosen = db.Job.node_id.in_(transaction.scalars(alike.limit(_MOST_TWINS + 1)).all())
    query = _last(_select(db.Node.name, db.Check.typical), chosen, db.Check.typical.is_not(None))
    found: dict[str, dict[str, Figures]] = defaultdict(dict)
    for node, typical in transaction.execute(query):
        found[node] |= from_stored(dict[str, Figures], typical)
    return found


def latest(
    transaction: Transaction, node: str | None = None, but_run: int = 0
) -> dict[str, NodeCheck]:
    """Return how each node stands. A fault stands until a check could judge its kind again."""
    chosen = [db.Job.run_id != but_run, *([db.Job.node_id == id_by_name(node)] if node else ())]
    query = _select(db.Node.name, db.Check.kind, db.Check.standing, db.Job.run_id, db.Job.served_at)
    faults = _last(query, *chosen, db.Check.verdict != CheckVerdict.UNKNOWN)
    kinds, last = defaultdict[str, dict[str, Standing]](dict), dict[str, tuple[int, datetime]]()
    for rows in (
        _last(query, *chosen, db.Check.verdict.is_not(None)),
        faults.where(db.Check.verdict == CheckVerdict.FAULTY),
    ):
        for name, kind, standing, run, time in transaction.execute(rows):
            kinds[name][kind] = replace(from_stored(Standing, standing), run=run)
            last[name] = max(last.get(name, (run, time)), (run, time))
    return {
        name: NodeCheck(*last[name], {kind: of_node[kind] for kind in Kind if kind in of_node})
        for name, of_node in kinds.items()
    }


def findings(transaction: Transaction, run: int, node: str | None = None) -> list[Finding]:
    query = _select(db.Node.name, db.Check.kind, db.Check.findings).where(db.Job.run_id == run)
    rows = transaction.execute(query.where(db.Node.name == node) if node else query)
    return [
        from_stored(Finding, finding | {"node": name})  # A restore may have renamed it.
        for name, _, stored in sorted(rows, key=lambda row: list(Kind).index(row.kind))
        for finding in stored or ()
    ]
