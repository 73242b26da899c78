"""Each series' latest value."""

from collections.abc import Collection

from sqlalchemy import func, select

from benchfleet.orchestrator.records import CaseRecord, Latest
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.models import (
    RATE_COLUMNS,
    Case,
    Cpu,
    Node,
    Project,
    Result,
    Series,
)


def list_cases(transaction: Transaction) -> list[CaseRecord]:
    columns = (Case.id, Project.name, Case.name, Case.suite, Case.params, Case.unit, Case.better)
    rows = transaction.connection().execute(select(*columns).join(Project))
    return [CaseRecord._make(row) for row in rows]


def latest(transaction: Transaction, nodes: Collection[str] | None = None) -> list[Latest]:
    """Values above zero, on the cpu that each node has now. Of two devices, the later one's."""
    cases = {case.id: case for case in list_cases(transaction)}
    named = select(Node.id, Node.name, Cpu.key).outerjoin(Cpu)
    names = {row[0]: row[1:] for row in transaction.execute(named)}
    rate = func.coalesce(*(getattr(Result, column) for column in RATE_COLUMNS.values()))
    own = (Result.value, rate, Result.spread, Result.threads, Result.doubt, Result.run_id)
    query = (
        select(Series.node_id, Series.case_id, *own, Series.device_id)
        .join(Result, Result.id == Series.latest_result_id)
        .join(Node, Series.node_id == Node.id)
        .where(Result.value > 0, Series.cpu_id.is_(None) | (Series.cpu_id == Node.cpu_id))
        .order_by(Result.measured_at)
    )
    query = query if nodes is None else query.where(Node.name.in_(nodes))
    found = {
        (node, case): Latest._make((*names[node], cases[case], *rest))
        for node, case, *rest in transaction.connection().execute(query).all()
        if node in names and case in cases  # Either may be newer than the lists above.
    }
    return list(found.values())
