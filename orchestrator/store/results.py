"""Reading results."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, or_, select, true

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.measure.messages import Status
from benchfleet.kernels.catalog import matches
from benchfleet.orchestrator.records import ResultRecord
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.models import (
    RATE_COLUMNS,
    Case,
    Cpu,
    Device,
    Node,
    Project,
    Result,
    Revision,
    Samples,
    Series,
)

_COLUMNS = {
    "id": Result.id,
    "series": Series.id,
    "project": Project.name,
    "case": Case.name,
    "suite": Case.suite,
    "params": Case.params,
    "unit": Case.unit,
    "better": Case.better,
    "node": Node.name,
    "cpu": Cpu.key,
    "cpu_name": Cpu.name,
    "arch": Cpu.arch,
    "device": Device.name,
    "device_key": Device.key,
    "position": Revision.position,
    "run": Result.run_id,
    "revision": Revision.name,
    "measured_at": Result.measured_at,
    "status": Result.status,
    "reason": Result.reason,
    "value": Result.value,
    "spread": Result.spread,
    "threads": Result.threads,
    "doubt": Result.doubt,
    "in_history": Result.in_history,
    "counters": Result.counters,
    "rounds": Result.round_values,
    "environment_id": Result.environment_id,
}


def joined(*columns: Any) -> Select[Any]:
    """Columns of series, with their case, project, node, cpu and device."""
    return (
        select(*columns)
        .select_from(Series)
        .join(Case)
        .join(Project)
        .join(Node, Series.node_id == Node.id)
        .outerjoin(Cpu, Series.cpu_id == Cpu.id)
        .outerjoin(Device, Series.device_id == Device.id)
    )


def may_match(patterns: Sequence[str]) -> ColumnElement[bool]:
    """Narrows by the patterns' literal beginnings; `wanted` has the last word."""
    beginnings = {re.split(r"[*?\[]|\w+=", pattern)[0].rstrip("/") for pattern in patterns}
    if not 0 < len(beginnings) < 200:  # SQLite limits an expression's depth.
        return true()
    return or_(*(Case.name.startswith(one, autoescape=True) for one in beginnings))


def wanted(patterns: Sequence[str], case: str) -> bool:
    return not patterns or any(matches(pattern, case) for pattern in patterns)


def unmatched(patterns: Sequence[str], cases: Sequence[str]) -> list[str]:
    """Return the patterns that take in none of these cases."""
    return [pattern for pattern in patterns if not any(matches(pattern, case) for case in cases)]


def find(
    transaction: Transaction,
    patterns: Sequence[str] = (),
    *,
    nodes: Collection[str] | None = None,
    project: str | None = None,
    run: int | None = None,
    revision: str | None = None,
    every: bool = False,
    most: int | None = None,
) -> list[ResultRecord]:
    """Each series' latest result; or those of a run, those of a revision, or `every` one."""
    rates = [getattr(Result, column) for column in RATE_COLUMNS.values()]
    latest = not (every or run is not None or revision is not None)
    link = Result.id == Series.latest_result_id if latest else Result.series_id == Series.id
    query = joined(*_COLUMNS.values(), *rates).join(Result, link).where(may_match(patterns))
    query = query.outerjoin(Revision, Result.revision_id == Revision.id)
    for column, value in ((Result.run_id, run), (Project.name, project), (Revision.name, revision)):
        if value is not None:
            query = query.where(column == value)
    if nodes is not None:
        query = query.where(Node.name.in_(nodes))
    found = []
    for row in transaction.execute(query.order_by(Result.measured_at, Result.id).limit(most)):
        fields = dict(zip(_COLUMNS, row, strict=False))
        if wanted(patterns, fields["case"]):
            pairs = zip(RATE_COLUMNS, row[len(_COLUMNS) :], strict=True)
            fields["rates"] = {
                unit: rate for unit, rate in pairs if rate is not None and math.isfinite(rate)
            }
            fields["status"] = Status(fields["status"])
            fields["rounds"] = len(fields["rounds"] or ())
            if not math.isfinite(fields["value"] or 0):  # Version 0.1.0 could store one.
                fields |= {
                    "status": Status.FAILED,
                    "reason": "its value is infinite",
                    "value": None,
                }
            found.append(ResultRecord(**fields))
    return found


def samples(transaction: Transaction, result: int) -> list[list[float]]:
    """A result's raw samples, by round."""
    query = select(Samples.values).filter_by(result_id=result).order_by(Samples.round)
    return list(transaction.scalars(query))


def full_revision(transaction: Transaction, name: str) -> str:
    """A revision's stored name, given that or the beginning of it."""
    query = select(Revision.name).where(Revision.name.startswith(name, autoescape=True))
    names = transaction.scalars(query.distinct().order_by(Revision.name).limit(3)).all()
    if name in names or len(names) == 1:
        return name if name in names else names[0]
    if names:
        raise BadInput(f'"{name}" begins several revisions: {", ".join(names)}')
    raise NothingToCompare(f'no result has the revision "{name}"')
