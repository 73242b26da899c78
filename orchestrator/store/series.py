"""Cases and series: finding them, and making those that are new."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import case as sql_case
from sqlalchemy import delete, func, select, true, update

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.units import conversion
from benchfleet.agent.names import check_name
from benchfleet.orchestrator.store.database import (
    Transaction,
    batches,
    insert_missing,
    lock_histories,
)
from benchfleet.orchestrator.store.models import (
    Case,
    Change,
    FormerName,
    Project,
    Result,
    Revision,
    Series,
)


@dataclass(frozen=True)
class CaseSpec:
    name: str
    suite: str
    params: Mapping[str, Any] = field(default_factory=dict)
    unit: str = "s"
    better: str = "lower"


@dataclass(frozen=True, slots=True)
class StoredCase:
    id: int
    unit: str
    better: str


def stored_cases(
    transaction: Transaction, project: int, cases: Sequence[CaseSpec]
) -> dict[str, StoredCase]:
    """By name. A case keeps the unit and direction with which it was first stored."""
    found: dict[str, StoredCase] = {}
    for batch in batches(sorted(cases, key=lambda case: case.name)):  # One order: no deadlock.
        query = select(Case.name, Case.id, Case.unit, Case.better, Case.op).where(
            Case.project_id == project, Case.name.in_([case.name for case in batch])
        )
        rows = transaction.execute(query).all()
        if len(rows) < len(batch):
            known = {row.name for row in rows}
            insert_missing(
                transaction, Case, [_case_row(project, it) for it in batch if it.name not in known]
            )
            rows = transaction.execute(query).all()
        bare = {row.name: row.id for row in rows if row.op is None}
        for case in (it for it in batch if it.name in bare and "op" in it.params):
            known_now = _case_row(project, case)  # A file without these brought it first.
            parts = {name: known_now[name] for name in ("suite", "params", "op", "dtype")}
            transaction.execute(update(Case).filter_by(id=bare[case.name]).values(parts))
        found |= {row.name: StoredCase(row.id, row.unit, row.better) for row in rows}
    return found


def _case_row(project: int, case: CaseSpec) -> dict[str, Any]:
    named = {"op": case.params.get("op"), "dtype": case.params.get("dtype")}
    return vars(case) | named | {"project_id": project, "params": dict(case.params)}


def series_ids(
    transaction: Transaction,
    cases: Sequence[int],
    node: int,
    cpu: int | None,
    device: int | None = None,
) -> dict[int, int]:
    """By case."""
    found: dict[int, int] = {}
    for batch in batches(sorted(cases)):
        query = select(Series.case_id, Series.id).filter_by(
            node_id=node, cpu_id=cpu, device_id=device
        )
        query = query.where(Series.case_id.in_(batch))
        found |= {row.case_id: row.id for row in transaction.execute(query)}
        if new := [
            {"case_id": it, "node_id": node, "cpu_id": cpu, "device_id": device}
            for it in batch
            if it not in found
        ]:
            insert_missing(transaction, Series, new)
            found |= {row.case_id: row.id for row in transaction.execute(query)}
    return found


def series_on_device(
    transaction: Transaction, cases: Sequence[int], node: int, cpu: int | None, device: int | None
) -> dict[int, int]:
    """A skip for want of the device belongs to the series that it had, or that it will have."""
    own = (Series.case_id.in_(cases), Series.node_id == node, Series.cpu_id == cpu)
    rows = transaction.scalars(select(Series).where(*own).order_by(Series.latest_result_id)).all()
    if device is None:
        last = {it.case_id: it.id for it in rows}
        return last | series_ids(transaction, [it for it in cases if it not in last], node, cpu)
    had_one = {it.case_id for it in rows if it.device_id}
    for it in (it for it in rows if it.case_id not in had_one):
        if not transaction.scalar(select(func.count(Result.value)).filter_by(series_id=it.id)):
            it.device_id = device
    transaction.flush()
    return series_ids(transaction, cases, node, cpu, device)


def adopt_device(
    transaction: Transaction, cases: Sequence[int], node: int, cpu: int | None, device: int
) -> None:
    """Give a device to each case's series on a node, if that is its only one and has none."""
    here = select(Series.case_id).filter_by(node_id=node, cpu_id=cpu)
    for batch in batches(cases):
        unknown = (
            update(Series).filter_by(node_id=node, cpu_id=cpu).where(Series.case_id.in_(batch))
        )
        unknown = unknown.where(Series.case_id.not_in(here.where(Series.device_id.is_not(None))))
        transaction.execute(unknown.values(device_id=device))


def refresh_latest(transaction: Transaction, series: Sequence[int]) -> None:
    """Point each series at its latest result, so that listing them reads no history.

    Where all have their place in commit order, that is the newest commit's.
    """
    by_time = (Result.measured_at.desc(), Result.id.desc())
    own = select(Result.id).where(Result.series_id == Series.id).limit(1).correlate(Series)
    history = own.where(Result.in_history).outerjoin(Revision)
    unplaced = history.where(Revision.position.is_(None))
    by_commit = history.order_by(Revision.position.desc(), *by_time)
    newest = func.coalesce(
        sql_case((unplaced.scalar_subquery().is_(None), by_commit.scalar_subquery())),
        own.where(Result.in_history).order_by(*by_time).scalar_subquery(),
        # One from a side branch or a dirty tree stands in only while the history is empty.
        own.order_by(*by_time).scalar_subquery(),
    )
    for batch in batches(series):
        chosen = update(Series).where(Series.id.in_(batch)).values(latest_result_id=newest)
        transaction.execute(chosen.execution_options(synchronize_session=False))


def join_histories(transaction: Transaction, old: str, new: str, project: str | None) -> list[int]:
    """Move a renamed case's results to its new name. Returns the series that got them."""
    check_name(new, "the new name")
    lock_histories(transaction)
    named = select(Case).join(Project).where(Project.name == project if project else true())
    sources = transaction.scalars(named.where(Case.name == old)).all()
    if len(sources) != 1 or old == new:
        trouble = "is in several projects: give --project" if sources[1:] else "is its own new name"
        raise BadInput(f'the case "{old}" {trouble}' if sources else f'there is no case "{old}"')
    source = sources[0]
    target = transaction.scalar(select(Case).filter_by(project_id=source.project_id, name=new))
    if target is None:  # Results under the new name are yet to come.
        source.name = new
        _remember(transaction, source, source, old)
        return []
    require_alike(*((it.name, it.unit, it.better) for it in (source, target)))
    _remember(transaction, source, target, old)
    joined = []
    for one in transaction.scalars(select(Series).filter_by(case_id=source.id)).all():
        where = one.node_id, one.cpu_id, one.device_id
        joined.append(series_ids(transaction, [target.id], *where)[target.id])
        for table in (Result, Change):
            transaction.execute(
                update(table).filter_by(series_id=one.id).values(series_id=joined[-1])
            )
    transaction.execute(delete(Series).filter_by(case_id=source.id))
    transaction.execute(delete(Case).filter_by(id=source.id))
    refresh_latest(transaction, joined)
    return joined


def require_alike(*cases: tuple[str, str, str]) -> None:
    """Two cases, each as its name, unit and better direction."""
    (_, unit, better), (_, other_unit, other_better) = cases
    if conversion(unit, other_unit) != 1 or better != other_better:
        first, second = ('"{}" in {} with {} being better'.format(*it) for it in cases)
        raise BadInput(f"{first} and {second} cannot be joined: rename one")


def _remember(transaction: Transaction, source: Case, target: Case, old: str) -> None:
    """Note a former name. The new name stops being one, whichever case had it before."""
    in_project = FormerName.case_id.in_(select(Case.id).filter_by(project_id=target.project_id))
    transaction.execute(delete(FormerName).where(in_project, FormerName.name == target.name))
    transaction.execute(update(FormerName).filter_by(case_id=source.id).values(case_id=target.id))
    insert_missing(transaction, FormerName, [{"case_id": target.id, "name": old}])


def new_names(transaction: Transaction, project: int) -> dict[str, str]:
    query = select(FormerName.name, Case.name).join(Case).where(Case.project_id == project)
    return {row[0]: row[1] for row in transaction.execute(query)}
