"""Listing alerts, working out what each points to, and deciding on them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

from benchfleet.agent.names import storable
from benchfleet.orchestrator.analysis import causes
from benchfleet.orchestrator.model.access import Scope
from benchfleet.orchestrator.model.alerts import (
    CLOCK,
    CPU,
    IMPROVEMENT,
    Alert,
    AlertWithChanges,
    Cause,
    Change,
    Decision,
    RankedAlerts,
)
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import History, severity
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import alerts, history, nodes, series
from benchfleet.orchestrator.store.database import Transaction

_NEARBY = 20  # Results of another node, among which those around a moment usually are.


class Alerts(Service):
    def find(self, *states: str) -> list[Alert]:
        """Return the alerts in these states, without improvements; or else all. The worst first."""
        with self._database.reading() as transaction:
            found = alerts.list_alerts(transaction, active=states == ("open",))
        found = [alert for alert in found if _is_in(alert, *states)] if states else found
        return worst_first(alert for alert in found if alert.changes)

    def get(self, number: int) -> Alert:
        with self._database.reading() as transaction:
            return alerts.get(transaction, number)

    def with_cause(self, alert: Alert) -> Alert:
        with self._database.reading() as transaction:
            return replace(alert, cause=_cause(transaction, alert))

    def show(self, number: int) -> AlertWithChanges:
        return AlertWithChanges(**vars(self.with_cause(self.get(number))))

    def ranked(self, *, every: bool = False) -> RankedAlerts:
        """Return the open and the acknowledged alerts, or `every` one, each with its cause."""
        standing = self.find()
        listed = [alert for alert in standing if every or _is_in(alert, "open", "acknowledged")]
        return RankedAlerts(list(map(self.with_cause, listed)), len(standing) - len(listed))

    def count_open(self) -> int:
        return len(self.find("open"))

    def page(self, before: int | None, limit: int) -> list[Alert]:
        """Return alerts of every state, newest first, each with its cause."""
        with self._database.reading() as transaction:
            found = alerts.page(transaction, before, limit)
            return [replace(alert, cause=_cause(transaction, alert)) for alert in found]

    def update(self, number: int, state: Decision | None, note: str | None) -> str:
        """Set an alert's state, or add a note, or both. Return what was done, as a verb."""
        if state and (caller := self._database.caller):
            caller.require(Scope.ADMIN, "decide on alerts")
        with self._database.writing() as transaction:
            if state:
                alerts.decide(transaction, number, None if state == "open" else state)
            if note is not None:
                alerts.annotate(transaction, number, storable(note))
        return "reopened" if state == "open" else state or "annotated"


def _is_in(alert: Alert, *states: str) -> bool:
    """Return whether an alert is in one of these states. An open improvement does not count."""
    return alert.state in states and bool(alert.needs_attention or alert.decision)


def worst_first(found: Iterable[Alert]) -> list[Alert]:
    def rank(alert: Alert) -> tuple[bool, bool, float]:
        size = severity(alert.worst.size) if alert.worst else 0
        return not alert.needs_attention, alert.kind == IMPROVEMENT, -size

    return sorted(found, key=rank)


def _near(transaction: Transaction, change: Change, others: list[int]) -> dict[int, History]:
    """Return what other series measured at about the time of each end of a change."""
    windows = [
        history.recent(transaction, others, _NEARBY, until)
        for end in (change.before, change.after)
        for until in [history.time_after(transaction, change.series, end.measured_at, _NEARBY // 2)]
    ]

    def joined(other: int) -> History:
        early, late = (window[other] for window in windows)
        return replace(late, points=in_order(dict.fromkeys([*early.points, *late.points])))

    return {other: joined(other) for other in others}


def _cause(transaction: Transaction, alert: Alert) -> Cause:
    if not alert.changes:
        return causes.explain([], new_revision=False)
    if alert.investigation and (kind := alert.investigation.points_to):
        return Cause(kind, alert.investigation.summary)
    worst, hit = alert.changes[0], {change.node: change for change in reversed(alert.changes)}
    if alert.kind == CLOCK:
        return Cause("machine", "work that the core bounds follows its clock, and has no alert")
    if alert.kind == CPU:
        (old,) = series.get(transaction, [worst.before.series])
        return Cause("cpu", f"{worst.node} had {old.cpu_name}, and now has {worst.cpu_name}")
    spared = [other for other in series.alike(transaction, worst.series) if other.node not in hit]
    nearby = _near(transaction, worst, [other.series for other in spared])
    features = nodes.cpu_features(transaction)
    facts = cache(partial(nodes.environment, transaction))
    evidence = {}
    for other in (*spared, *hit.values()):
        seen = (True, hit[other.node].before, hit[other.node].after) if other.node in hit else None
        seen = seen or causes.around(nearby[other.series], worst)
        if not seen:  # A node may have measured those revisions at quite another time.
            whole = history.read(transaction, [other.series])[other.series]
            seen = causes.around(whole, worst)
        if seen:
            moved, before, after = seen
            changed = causes.differences(facts(before.environment), facts(after.environment))
            chip = other.device or other.cpu  # For a GPU's case, its twins have that GPU.
            evidence[other.node] = causes.NodeEvidence(
                other.node, moved, chip, features[chip], changed
            )
    ordered = [evidence[name] for name in sorted(evidence)]
    return causes.explain(ordered, new_revision=worst.before.revision != worst.after.revision)
