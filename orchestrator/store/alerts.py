"""Changes, and the alerts that group them."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, select, true, update
from sqlalchemy.orm import aliased

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.store.database import Transaction, batches, now
from benchfleet.orchestrator.store.models import (
    Alert,
    Case,
    Change,
    Cpu,
    Node,
    Project,
    Result,
    Revision,
    Series,
)
from benchfleet.orchestrator.store.results import joined

REGRESSION, IMPROVEMENT, CPU = "regression", "improvement", "cpu"
_ALL_GONE = -1 + 1e-12  # The lowest change that has a logarithm.


@dataclass(frozen=True)
class Finding:
    """A change as a detection sees it. The fields are those of the table `changes`."""

    series_id: int
    kind: str
    result_id: int
    before_id: int
    after_id: int
    since: float
    until: float
    size: float | None = None
    drift: bool = False
    undone: bool = False


@dataclass(frozen=True)
class End:
    """One of the results around a change."""

    result: int
    series: int
    run: int
    revision: str | None
    time: datetime
    environment: int | None


@dataclass(frozen=True)
class ChangeRecord:
    alert: int
    series: int
    project: str
    case: str
    node: str
    cpu_name: str | None
    kind: str
    size: float | None
    drift: bool
    undone: bool
    since: float
    until: float
    first: End
    before: End
    after: End


@dataclass(frozen=True)
class AlertRecord:
    id: int
    kind: str
    decision: str | None
    notes: Sequence[Mapping[str, str]]
    created_at: datetime
    notified: bool
    changes: Sequence[ChangeRecord]  # Worst first.

    @property
    def state(self) -> str:
        if not self.changes:
            return "withdrawn"
        if self.decision != "dismissed" and all(change.undone for change in self.changes):
            return "fixed" if self.kind == REGRESSION else "undone"
        return self.decision or "open"


def lock_detection(transaction: Transaction) -> None:
    """One detection files its changes at a time."""
    transaction.execute(
        select(Project.id).order_by(Project.id).limit(1).with_for_update(key_share=True)
    )


class Filed(NamedTuple):
    """A stored change, as much as is needed to know it again."""

    id: int
    kind: str
    before_id: int
    after_id: int
    size: float | None
    decision: str | None  # Of its alert.


def filed(transaction: Transaction, series: Sequence[int]) -> dict[int, list[Filed]]:
    """Return each series' stored changes, withdrawn ones too."""
    found = defaultdict(list)
    own = (Change.id, Change.kind, Change.before_id, Change.after_id, Change.size)
    query = select(Change.series_id, *own, Alert.decision).join(Alert)
    for batch in batches(series):
        for row in transaction.execute(query.where(Change.series_id.in_(batch))):
            found[row.series_id].append(Filed._make(row[1:]))
    return found


def revise(
    transaction: Transaction, found_again: Mapping[int, Finding], gone: Sequence[int]
) -> None:
    """A change stays with its alert, and so with its decision, wherever it moves."""
    rows = [vars(it) | {"id": change, "withdrawn": False} for change, it in found_again.items()]
    for changes in (rows, [{"id": change, "withdrawn": True} for change in gone]):
        if changes:
            transaction.execute(update(Change), changes)


def file_new(transaction: Transaction, project: int, axis: str, finding: Finding) -> None:
    """Add it to an alert whose range it overlaps, narrowing that; or start one."""
    kind = f"{finding.kind} drift" if finding.drift else finding.kind  # A wide range joins no step.
    overlapping = select(Alert).filter_by(project_id=project, kind=kind, axis=axis)
    since = min(
        finding.since, math.nextafter(finding.until, -math.inf)
    )  # Both ends may be at one revision.
    overlapping = overlapping.where(Alert.until > since, Alert.since < finding.until)
    overlapping = overlapping.where(Alert.kind != CPU)  # Each node's new cpu stands alone.
    candidates = transaction.scalars(overlapping.order_by(Alert.id))
    alert = next((it for it in candidates if _can_take(transaction, it, finding)), None)
    if alert is None:
        alert = Alert(project_id=project, kind=kind, axis=axis, since=since, until=finding.until)
        alert.created_at = now(transaction)
        transaction.add(alert)
        transaction.flush()
    alert.since, alert.until = max(alert.since, since), min(alert.until, finding.until)
    transaction.add(Change(alert_id=alert.id, withdrawn=False, **vars(finding)))


def _can_take(transaction: Transaction, alert: Alert, finding: Finding) -> bool:
    """Return whether a new change may join an alert without being hidden by it.

    A decision is about the cases that people saw, so it covers only those, on further nodes.
    """
    if not (alert.decision or alert.notified_at):
        return True
    query = select(Change.series_id, Series.case_id, Change.size).join(Series)
    members = transaction.execute(query.where(Change.alert_id == alert.id, ~Change.withdrawn)).all()
    if alert.decision:
        case = transaction.get_one(Series, finding.series_id).case_id
        if any(member.series_id == finding.series_id for member in members):
            return False
        members = [member for member in members if member.case_id == case]
    return any(not much_larger(finding.size, member.size) for member in members)


def much_larger(size: float | None, than: float | None) -> bool:
    """Return whether a change is too large to be taken for one that people have seen."""
    return abs(math.log1p(max(size or 0, _ALL_GONE))) > 2 * abs(
        math.log1p(max(than or 0, _ALL_GONE))
    )


def list_changes(
    transaction: Transaction, series: Sequence[int] | None = None
) -> list[ChangeRecord]:
    return _changes(transaction, true() if series is None else Change.series_id.in_(series))


def _changes(transaction: Transaction, chosen: ColumnElement[bool]) -> list[ChangeRecord]:
    named = (Change.alert_id, Series.id, Project.name, Case.name, Node.name, Cpu.name, Change.kind)
    own = (Change.size, Change.drift, Change.undone, Change.since, Change.until)
    query = (
        joined(*named, *own).join(Change, Change.series_id == Series.id).where(~Change.withdrawn)
    )
    for link in (Change.result_id, Change.before_id, Change.after_id):
        result, revision = aliased(Result), aliased(Revision)
        query = query.join(result, result.id == link).outerjoin(
            revision, revision.id == result.revision_id
        )
        query = query.add_columns(
            result.id,
            result.series_id,
            result.run_id,
            revision.name,
            result.measured_at,
            result.environment_id,
        )
    rows: Any = transaction.execute(query.where(chosen).order_by(Series.id, Change.until))
    fields: Any = ([*row[:12], *(End(*row[at : at + 6]) for at in (12, 18, 24))] for row in rows)
    return [ChangeRecord(*one) for one in fields]


def get(transaction: Transaction, alert: int) -> AlertRecord:
    return _alerts(transaction, Alert.id == _get(transaction, alert).id)[0]


def list_alerts(transaction: Transaction, *, active: bool = False) -> list[AlertRecord]:
    """`active` leaves out improvements, and what is dismissed, fixed or withdrawn."""
    standing = select(Change.alert_id).where(
        ~Change.withdrawn, ~Change.undone, Change.kind != IMPROVEMENT
    )
    wanted = Alert.id.in_(standing) & Alert.decision.is_distinct_from("dismissed")
    return _alerts(transaction, wanted if active else true())


def _alerts(transaction: Transaction, chosen: ColumnElement[bool]) -> list[AlertRecord]:
    rows = transaction.scalars(select(Alert).where(chosen).order_by(Alert.id)).all()
    members = defaultdict(list)
    for batch in batches([it.id for it in rows]):
        found = _changes(transaction, Change.alert_id.in_(batch))
        for change in sorted(found, key=lambda it: -abs(it.size or 0)):
            members[change.alert].append(change)
    return [
        AlertRecord(
            it.id,
            it.kind.split()[0],
            it.decision,
            it.notes,
            it.created_at,
            bool(it.notified_at),
            members[it.id],
        )
        for it in rows
    ]


def decide(transaction: Transaction, alert: int, decision: str | None) -> None:
    _get(transaction, alert).decision = decision


def annotate(transaction: Transaction, alert: int, text: str) -> None:
    row = _get(transaction, alert, lock=True)
    row.notes = [*row.notes, {"time": now(transaction).isoformat(timespec="seconds"), "text": text}]


def set_notified(transaction: Transaction, alerts: Sequence[int], notified: bool) -> None:
    for batch in batches(alerts):
        chosen = update(Alert).where(Alert.id.in_(batch))
        transaction.execute(chosen.values(notified_at=now(transaction) if notified else None))


def _get(transaction: Transaction, alert: int, *, lock: bool = False) -> Alert:
    if not (0 < alert < 1 << 31 and (row := transaction.get(Alert, alert, with_for_update=lock))):
        raise BadInput(f"there is no alert {alert} (see: benchfleet alerts list --all)")
    return row
