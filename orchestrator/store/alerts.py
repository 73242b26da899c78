"""Changes, and the alerts that group them."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import select, true, update

from benchfleet.agent.errors import NotFound
from benchfleet.orchestrator.model.alerts import (
    CLOCK,
    IMPROVEMENT,
    OF_MACHINES,
    REGRESSION,
    Alert,
    Change,
    DetectedChange,
    StoredChange,
)
from benchfleet.orchestrator.model.investigations import Outcome
from benchfleet.orchestrator.model.results import severity
from benchfleet.orchestrator.store import clocks, history, investigations
from benchfleet.orchestrator.store import tables as db
from benchfleet.orchestrator.store.database import (
    Transaction,
    batches,
    caller_of,
    in_batches,
    now,
    visible,
)
from benchfleet.orchestrator.store.series import fields_of, select_series

_ENDS = (db.Change.before_id, db.Change.after_id)
_FOUND = (db.Change.id, db.Change.series_id, db.Change.kind, *_ENDS, db.Change.size)
_STORED = select(*_FOUND, db.Alert.decision, db.Change.paired).join(db.Alert)


def lock(transaction: Transaction) -> None:
    """Wait until no other detection is filing its changes."""
    first = select(db.Project.id).order_by(db.Project.id).limit(1)
    transaction.execute(first.with_for_update(key_share=True))


def stored_changes(
    transaction: Transaction, series: Sequence[int]
) -> dict[int, list[StoredChange]]:
    """Return each series' changes, withdrawn ones too."""
    found = defaultdict(list)
    for row in in_batches(transaction, _STORED, db.Change.series_id, series):
        found[row.series_id].append(StoredChange(*row))
    return found


def clock_changes(transaction: Transaction, node: str) -> list[StoredChange]:
    query = _STORED.join(db.Series, db.Change.series_id == db.Series.id).join(db.Node)
    rows = transaction.execute(query.where(db.Node.name == node, db.Change.kind == CLOCK))
    return [StoredChange(*row) for row in rows]


def revise(
    transaction: Transaction, again: Mapping[DetectedChange, int], gone: Sequence[int]
) -> None:
    """Update and withdraw stored changes. Each stays with its alert, and so with its decision."""
    rows = [vars(change) | {"id": number, "withdrawn": False} for change, number in again.items()]
    for changes in filter(None, (rows, [{"id": number, "withdrawn": True} for number in gone])):
        transaction.execute(update(db.Change), changes)


def set_undone(transaction: Transaction, change: int, undone: bool) -> None:
    transaction.execute(update(db.Change).filter_by(id=change).values(undone=undone))


def mark_paired(transaction: Transaction, changes: Sequence[tuple[int, int]]) -> None:
    """Note that pairs have shown these regressions, each a series and its first result."""
    for series, result in changes:
        marking = update(db.Change).filter_by(series_id=series, result_id=result, kind=REGRESSION)
        transaction.execute(marking.where(~db.Change.withdrawn).values(paired=True))


def add_change(
    transaction: Transaction,
    axis: str,
    change: DetectedChange,
    may_join: Callable[[Sequence[StoredChange]], bool],
) -> None:
    """Add a change to an alert whose range it overlaps, narrowing that; or start one.

    For an alert that people have seen, `may_join` decides from its changes.
    """
    kind = f"{change.kind} drift" if change.drift else change.kind  # A wide range joins no step.
    its_project = select(db.Case.project_id).join(db.Series).where(db.Series.id == change.series_id)
    key = {"project_id": transaction.scalars(its_project).one(), "kind": kind, "axis": axis}
    since = min(change.since, math.nextafter(change.until, -math.inf))  # The ends may be equal.
    overlapping = select(db.Alert).where(db.Alert.until > since, db.Alert.since < change.until)
    overlapping = overlapping.filter_by(**key).order_by(db.Alert.id)

    def takes(alert: db.Alert) -> bool:
        members = _STORED.where(db.Change.alert_id == alert.id, ~db.Change.withdrawn)
        seen = alert.decision or alert.notified_at
        return not seen or may_join([StoredChange(*row) for row in transaction.execute(members)])

    candidates = transaction.scalars(overlapping).all() if change.kind not in OF_MACHINES else []
    if not (alert := next(filter(takes, candidates), None)):
        alert = db.Alert(**key, since=since, until=change.until, created_at=now(transaction))
        transaction.add(alert)
        transaction.flush()
    alert.since, alert.until = max(alert.since, since), min(alert.until, change.until)
    transaction.add(db.Change(alert_id=alert.id, withdrawn=False, **vars(change)))


def changes_in(
    transaction: Transaction, series: Sequence[int], *, with_clocks: bool = False
) -> list[Change]:
    found = _changes(transaction, db.Change.series_id, series)
    return [change for change in found if with_clocks or change.kind != CLOCK]


def _changes(transaction: Transaction, column: object, values: Sequence[int]) -> list[Change]:
    query = select_series(
        alert=db.Change.alert_id,
        kind=db.Change.kind,
        size=db.Change.size,
        drift=db.Change.drift,
        undone=db.Change.undone,
        in_cycles=db.Change.in_cycles,
        since=db.Change.since,
        until=db.Change.until,
        first=db.Change.result_id,
        before=db.Change.before_id,
        after=db.Change.after_id,
    )
    query = (
        query.join(db.Change).where(~db.Change.withdrawn).order_by(db.Series.id, db.Change.until)
    )
    rows = list(fields_of(list(in_batches(transaction, query, column, values))))
    ends = ("first", "before", "after")
    points = history.points_by_id(transaction, sorted({row[end] for row in rows for end in ends}))
    for row in rows:
        row.update({end: points[row[end]] for end in ends})
        if row["kind"] == CLOCK:
            row.update({end: clocks.of_the_machine(row[end]) for end in ends})
    return [Change(**row) for row in rows]


def get(transaction: Transaction, alert: int) -> Alert:
    return _alerts(transaction, [_row(transaction, alert)])[0]


def list_alerts(transaction: Transaction, *, active: bool = False) -> list[Alert]:
    """Return the alerts. `active` leaves out improvements, and those dismissed or gone."""
    standing = (~db.Change.withdrawn, ~db.Change.undone, db.Change.kind != IMPROVEMENT)
    wanted = db.Alert.id.in_(select(db.Change.alert_id).where(*standing))
    kept = db.Alert.decision.is_distinct_from("dismissed")
    query = select(db.Alert).where(wanted & kept if active else true()).order_by(db.Alert.id)
    query = query.join(db.Project).where(visible(transaction))
    return _alerts(transaction, transaction.scalars(query).all())


def _alerts(transaction: Transaction, rows: Sequence[db.Alert]) -> list[Alert]:
    changes = _changes(transaction, db.Change.alert_id, [row.id for row in rows])
    members = defaultdict(list)
    for change in sorted(changes, key=lambda change: -severity(change.size)):
        members[change.alert].append(change)
    found = investigations.of_alerts(transaction, [row.id for row in rows])
    return [replace(_alert(row, members[row.id]), investigation=found.get(row.id)) for row in rows]


def needing_attention(transaction: Transaction, changes: Sequence[Change]) -> list[Change]:
    """Return those of these changes that still stand, and whose alerts are open."""
    standing = [change for change in changes if change.kind == REGRESSION and not change.undone]
    ids = sorted({change.alert for change in standing})
    rows = {number: transaction.get_one(db.Alert, number) for number in ids}
    found = investigations.of_alerts(transaction, ids)

    def is_open(change: Change) -> bool:
        alert = replace(_alert(rows[change.alert], [change]), investigation=found.get(change.alert))
        return alert.needs_attention

    return list(filter(is_open, standing))


def _alert(row: db.Alert, changes: list[Change]) -> Alert:
    kind = row.kind.removesuffix(" drift")
    return Alert(row.id, kind, row.decision, row.notes, bool(row.notified_at), changes)


def investigated(transaction: Transaction, *outcomes: Outcome) -> list[Alert]:
    """Return the alerts whose investigations have one of these outcomes."""
    query = select(db.Alert).join(db.Investigation).where(investigations.has_outcome(*outcomes))
    return _alerts(transaction, transaction.scalars(query.order_by(db.Alert.id)).all())


def page(transaction: Transaction, before: int | None, limit: int) -> list[Alert]:
    """Return alerts, newest first."""
    query = select(db.Alert).join(db.Project).where(visible(transaction))
    query = query.where(db.Alert.id < before) if before else query
    rows = transaction.scalars(query.order_by(db.Alert.id.desc()).limit(limit))
    return _alerts(transaction, rows.all())


def decide(transaction: Transaction, alert: int, decision: str | None) -> None:
    _row(transaction, alert).decision = decision


def annotate(transaction: Transaction, alert: int, text: str) -> None:
    row, caller = _row(transaction, alert, locked=True), caller_of(transaction)
    note = {"time": now(transaction).isoformat(timespec="seconds"), "text": text}
    row.notes = [*row.notes, note | ({"author": caller.name} if caller else {})]


def set_notified(transaction: Transaction, alerts: Sequence[int], notified: bool) -> None:
    for batch in batches(alerts):
        chosen = update(db.Alert).where(db.Alert.id.in_(batch))
        transaction.execute(chosen.values(notified_at=now(transaction) if notified else None))


def _row(transaction: Transaction, alert: int, *, locked: bool = False) -> db.Alert:
    query = select(db.Alert).filter_by(id=alert).join(db.Project).where(visible(transaction))
    query = query.with_for_update(of=db.Alert) if locked else query
    if not (0 < alert < db.MAX_ID and (row := transaction.scalar(query))):
        raise NotFound(f"there is no alert {alert} (see: benchfleet alerts list --all)")
    return row
