"""Cases and series: finding them, and making those that are new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import select, update

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.store.database import Transaction, batches, insert_missing
from benchfleet.orchestrator.store.models import Case, Result, Series


@dataclass(frozen=True)
class CaseSpec:
    name: str
    suite: str
    params: Mapping[str, Any] = field(default_factory=dict)
    unit: str = "s"
    better: str = "lower"


def case_ids(transaction: Transaction, project: int, cases: Sequence[CaseSpec]) -> dict[str, int]:
    """By name."""
    found: dict[str, int] = {}
    for batch in batches(sorted(cases, key=lambda case: case.name)):  # One order: no deadlock.
        wanted = {case.name: case for case in batch}
        query = select(Case.id, Case.name, Case.unit, Case.better).where(
            Case.project_id == project, Case.name.in_(wanted)
        )
        rows = transaction.execute(query).all()
        if len(rows) < len(wanted):
            known = {row.name for row in rows}
            new = [_case_row(project, case) for case in batch if case.name not in known]
            insert_missing(transaction, Case, new)
            rows = transaction.execute(query).all()
        for case_id, name, unit, better in rows:
            if (unit, better) != (wanted[name].unit, wanted[name].better):
                raise BadInput(
                    f'case "{name}" is stored in {unit}, {better} being better; here it is in '
                    f"{wanted[name].unit}, {wanted[name].better} being better"
                )
            found[name] = case_id
    return found


def _case_row(project: int, case: CaseSpec) -> dict[str, Any]:
    named = {"op": case.params.get("op"), "dtype": case.params.get("dtype")}
    return vars(case) | named | {"project_id": project, "params": dict(case.params)}


def series_ids(
    transaction: Transaction, cases: Sequence[int], node: int, cpu: int | None
) -> dict[int, int]:
    """By case."""
    found: dict[int, int] = {}
    for batch in batches(sorted(cases)):
        query = select(Series.case_id, Series.id).filter_by(
            node_id=node, cpu_id=cpu, device_id=None
        )
        query = query.where(Series.case_id.in_(batch))
        found |= {row.case_id: row.id for row in transaction.execute(query)}
        if new := [
            {"case_id": it, "node_id": node, "cpu_id": cpu} for it in batch if it not in found
        ]:
            insert_missing(transaction, Series, new)
            found |= {row.case_id: row.id for row in transaction.execute(query)}
    return found


def refresh_latest(transaction: Transaction, series: Sequence[int]) -> None:
    """Point each series at its newest result, so that listing them reads no history."""
    newest = (
        select(Result.id)
        .where(Result.series_id == Series.id, Result.in_history)
        .order_by(Result.measured_at.desc(), Result.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    for batch in batches(series):
        chosen = update(Series).where(Series.id.in_(batch)).values(latest_result_id=newest)
        transaction.execute(chosen.execution_options(synchronize_session=False))
