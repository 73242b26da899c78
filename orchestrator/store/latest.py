"""Each series' latest value."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Select, func, select

from benchfleet.agent.measure.messages import Status
from benchfleet.kernels import catalog
from benchfleet.kernels.case import BadCase
from benchfleet.orchestrator.records import BUILT_IN, CaseRecord, Latest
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


@dataclass
class Tally:
    """How many of one node's latest results are of each kind."""

    ok: int = 0
    doubtful: int = 0  # These are among those that are ok.
    broken: int = 0
    skipped: int = 0


def list_cases(transaction: Transaction) -> list[CaseRecord]:
    columns = (Case.id, Project.name, Case.name, Case.suite, Case.params, Case.unit, Case.better)
    rows = transaction.connection().execute(select(*columns).join(Project))
    return [_with_params(CaseRecord._make(row)) for row in rows]


def _with_params(case: CaseRecord) -> CaseRecord:
    """Read a built-in case's parameters from its name, if an imported file left them out."""
    if case.project != BUILT_IN or "op" in case.params:
        return case
    try:
        return case._replace(params=catalog.parse(case.name).params)
    except BadCase:
        return case


def _on_present_cpus(*columns: Any) -> "Select[*tuple[Any, ...]]":
    """Select from each series' latest result, on the cpu that its node has now."""
    return (
        select(*columns)
        .select_from(Series)
        .join(Result, Result.id == Series.latest_result_id)
        .join(Node, Series.node_id == Node.id)
        .where(Series.cpu_id.is_(None) | (Series.cpu_id == Node.cpu_id))
    )


def latest(transaction: Transaction, nodes: Collection[str] | None = None) -> list[Latest]:
    """Return the latest values above zero. Of a case on two devices, the later one's counts.

    All rates of one case are in one unit, and a result that lacks that unit has no rate.
    """
    cases = {case.id: case for case in list_cases(transaction)}
    named = select(Node.id, Node.name, Cpu.key).outerjoin(Cpu)
    names = {row[0]: row[1:] for row in transaction.execute(named)}
    rates = (getattr(Result, column) for column in RATE_COLUMNS.values())
    own = (Result.value, Result.spread, Result.threads, Result.doubt, Result.run_id)
    query = _on_present_cpus(Series.node_id, Series.case_id, *own, Series.device_id, *rates)
    query = query.where(Result.value > 0).order_by(Result.measured_at)
    query = query if nodes is None else query.where(Node.name.in_(nodes))
    by_case: dict[int, dict[int, list[Any]]] = defaultdict(dict)
    for node, case, *row in transaction.connection().execute(query).all():
        if node in names and case in cases:  # Either may be newer than the lists above.
            by_case[case][node] = row
    found = []
    for case, rows in by_case.items():
        chosen = _in_commonest_unit([row[-len(RATE_COLUMNS) :] for row in rows.values()])
        for (node, row), rate in zip(rows.items(), chosen, strict=True):
            value, *details = row[: -len(RATE_COLUMNS)]
            found.append(Latest._make((*names[node], cases[case], value, rate, *details)))
    return found


def _in_commonest_unit(rates: Sequence[Sequence[float | None]]) -> list[float | None]:
    """Given each result's rate in every unit, return their rates in the unit that most have."""
    by_unit = [
        [rate if rate and rate > 0 else None for rate in column]
        for column in zip(*rates, strict=True)
    ]
    return min(by_unit, key=lambda column: column.count(None))


def tallies(transaction: Transaction) -> dict[str, Tally]:
    """Count each node's latest results. A node that has none is left out."""
    query = _on_present_cpus(Node.name, Result.status, func.count(), func.count(Result.doubt))
    found: dict[str, Tally] = defaultdict(Tally)
    for node, status, count, doubtful in transaction.execute(
        query.group_by(Node.name, Result.status)
    ):
        if status == Status.OK:
            found[node].ok, found[node].doubtful = count, doubtful
        elif Status(status).broken:
            found[node].broken += count
        else:
            found[node].skipped += count
    return dict(found)
