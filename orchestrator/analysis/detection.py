"""Finds a series' changes, and knows again those that were found before."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from benchfleet.orchestrator.analysis.changes.find import find_changes
from benchfleet.orchestrator.analysis.paired import log_ratio_of
from benchfleet.orchestrator.model.alerts import (
    IMPROVEMENT,
    REGRESSION,
    DetectedChange,
    StoredChange,
)
from benchfleet.orchestrator.model.results import History, Series

_SAME_WITHIN = 5  # Points by which a change may move between detections, and be the same one.


def detect(series: Series, history: History) -> list[tuple[str, DetectedChange]]:
    """Return a history's changes, each with the axis on which its range lies."""
    points, metric, found = history.points, series.metric, []
    for step in find_changes(np.array(history.values)):
        if abs(step.size) < metric.threshold_at(math.exp(step.before), metric.threshold_or(0)):
            continue
        kind = REGRESSION if metric.harm(step.size) > 0 else IMPROVEMENT
        before, after = points[step.earliest - 1], points[step.latest]
        ends = points[step.index].result, before.result, after.result
        since, until = history.place(step.earliest - 1), history.place(step.latest)
        change = DetectedChange(series.series, kind, *ends, since, until, step.size)
        change = replace(change, drift=step.drift, undone=step.undone)
        if since < until:
            found.append((history.axis, change))
        else:  # A change within one revision's results lies in time, not among the revisions.
            since, until = before.measured_at.timestamp(), after.measured_at.timestamp()
            found.append(("time", replace(change, since=since, until=until)))
    return found


def same_changes(
    history: History, found: Sequence[DetectedChange], stored: Sequence[StoredChange]
) -> Mapping[DetectedChange, int]:
    """Return the id of the stored change that each found one is taken for. The nearest go first."""
    index = {point.result: place for place, point in enumerate(history.points)} if stored else {}
    candidates = []
    for old in (old for old in stored if old.before_id in index and old.after_id in index):
        for new in found:
            if old.kind == new.kind and not (old.decision and much_larger(new.size, old.size)):
                earlier_by = index[old.before_id] - index[new.after_id]
                later_by = index[new.before_id] - index[old.after_id]
                gap = max(earlier_by, later_by) + 1
                if gap <= 1 or not old.paired:  # That one's place is sure.
                    candidates.append((gap, new, old.id))
    same: dict[DetectedChange, int] = {}
    for gap, new, old_id in sorted(candidates, key=lambda candidate: candidate[0]):
        if gap <= _SAME_WITHIN and new not in same and old_id not in same.values():
            same[new] = old_id
    return same


def may_join(new: DetectedChange, alike: Sequence[int], members: Sequence[StoredChange]) -> bool:
    """Return whether a change may join an alert that people have seen, without being hidden by it.

    A decision is about the cases that people saw, so it covers only those, on further nodes.
    `alike` has the series of the change's own case and metric.
    """
    if any(member.decision and member.series_id == new.series_id for member in members):
        return False
    covering = (member for member in members if not member.decision or member.series_id in alike)
    return any(not much_larger(new.size, member.size) for member in covering)


def much_larger(size: float | None, than: float | None) -> bool:
    return abs(log_ratio_of(size or 0)) > 2 * abs(log_ratio_of(than or 0))
