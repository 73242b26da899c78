"""Looks for changes in series, and files them as alerts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from benchfleet.orchestrator.analysis.changes.find import Change, find_changes
from benchfleet.orchestrator.history import webhook
from benchfleet.orchestrator.store import alerts, histories, variants
from benchfleet.orchestrator.store.alerts import CPU, IMPROVEMENT, REGRESSION, Filed, Finding
from benchfleet.orchestrator.store.database import Database, Transaction, lock_histories
from benchfleet.orchestrator.store.histories import History, SeriesRecord
from benchfleet.orchestrator.store.series import refresh_latest

_SAME_WITHIN = 5  # Points by which a change may move between detections, and be the same one.


def after_run(database: Database, run: int) -> None:
    with database.reading() as transaction:
        touched = histories.series_of_run(transaction, run)
    detect(database, tidy(database, touched) if touched else [])


def tidy(database: Database, series: Sequence[int]) -> list[int]:
    """Part series by Python where two are in use, and renew their latest results.

    Returns these series, and those that were parted from them.
    """
    with database.writing() as transaction:
        lock_histories(transaction)
        every = sorted({*series, *variants.separate(transaction, series)})
        refresh_latest(transaction, series)
    return every


def detect(database: Database, series: Sequence[int]) -> None:
    """Then the webhook, if there is one, is told of new alerts."""
    with database.reading() as transaction:
        portions = histories.in_portions(transaction, series)
    for portion in portions:
        with database.reading() as transaction:
            records = histories.list_series(transaction, ids=portion)
            pasts = histories.read(transaction, portion)
        records.sort(key=lambda it: len(pasts[it.id].points))  # Equal lengths share their set-up.
        found = {
            it.id: find_changes(np.array([p.value for p in pasts[it.id].points])) for it in records
        }
        with database.writing() as transaction:
            alerts.lock_detection(transaction)
            _file(transaction, records, pasts, found)
    with database.writing() as transaction:
        alerts.lock_detection(transaction)
        _file_cpu_changes(transaction)
    webhook.announce(database)


def _file(
    transaction: Transaction,
    records: Sequence[SeriesRecord],
    pasts: dict[int, History],
    found: dict[int, list[Change]],
) -> None:
    filed = alerts.filed(transaction, list(found))
    again, gone, new = dict[int, Finding](), list[int](), []
    for series in records:
        history = pasts[series.id]
        old = {change.id: change for change in filed[series.id] if change.kind != CPU}
        changes = found[series.id]
        placed = [_on_an_axis(history, one, _finding(series, history, one)) for one in changes]
        same = _same_changes(history, changes, [finding for _, finding in placed], old)
        for place, (axis, finding) in enumerate(placed):
            if place in same:
                again[same[place]] = finding
            else:
                new.append((series.project_id, axis, finding))
        gone += old.keys() - same.values()
    alerts.revise(transaction, again, gone)
    # The surest first, so that they set the ranges which vaguer ones then join.
    for one in sorted(new, key=lambda one: one[2].until - one[2].since):
        alerts.file_new(transaction, *one)


def _same_changes(
    history: History,
    changes: Sequence[Change],
    findings: Sequence[Finding],
    old: Mapping[int, Filed],
) -> dict[int, int]:
    """Return the stored change that each one found is taken for, by its place. Nearest go first."""
    index = {point.result: place for place, point in enumerate(history.points)} if old else {}
    candidates = []
    for place, (change, finding) in enumerate(zip(changes, findings, strict=True)):
        for stored in old.values():
            before, after = index.get(stored.before_id), index.get(stored.after_id)
            outgrown = stored.decision and alerts.much_larger(finding.size, stored.size)
            if stored.kind == finding.kind and not (outgrown or before is None or after is None):
                gap = max(before + 1 - change.latest, change.earliest - after)
                candidates.append((gap, place, stored.id))
    same: dict[int, int] = {}
    for gap, place, stored_id in sorted(candidates):
        if gap <= _SAME_WITHIN and place not in same and stored_id not in same.values():
            same[place] = stored_id
    return same


def _finding(series: SeriesRecord, history: History, change: Change) -> Finding:
    worse = (change.size > 0) == (series.better == "lower")
    results = (
        history.points[at].result for at in (change.index, change.earliest - 1, change.latest)
    )
    first, before, after = results
    since, until = history.place(change.earliest - 1), history.place(change.latest)
    kind = REGRESSION if worse else IMPROVEMENT
    return Finding(
        series.id,
        kind,
        first,
        before,
        after,
        since,
        until,
        change.size,
        change.drift,
        change.undone,
    )


def _on_an_axis(history: History, change: Change, finding: Finding) -> tuple[str, Finding]:
    """A change within one revision's results lies in time, not among the revisions."""
    if finding.since < finding.until:
        return history.axis, finding
    since, until = (
        history.points[at].measured_at.timestamp() for at in (change.earliest - 1, change.latest)
    )
    return "time", replace(finding, since=since, until=until)


def _file_cpu_changes(transaction: Transaction) -> None:
    """Each cpu counts once, so a pool of mixed runners is not reported at every turn."""
    for arrivals in histories.cpu_arrivals(transaction):
        filed = alerts.filed(transaction, [one.series for one in arrivals])
        for old, new in pairwise(arrivals):
            # Two tools describe one cpu in two ways, but have no case in common.
            shared = histories.share_a_case(transaction, old.series, new.series)
            if shared and not any(change.kind == CPU for change in filed[new.series]):
                times = old.measured_at.timestamp(), new.measured_at.timestamp()
                finding = Finding(new.series, CPU, new.result, old.result, new.result, *times)
                alerts.file_new(transaction, new.project_id, "time", finding)
