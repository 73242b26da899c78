"""Finds a series' changes, and knows again those that were found before."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from benchfleet.orchestrator.analysis.changes.find import find_changes
from benchfleet.orchestrator.analysis.cycles import Clock, changes_beside
from benchfleet.orchestrator.analysis.paired import log_ratio_of
from benchfleet.orchestrator.analysis.zeros import find_zero_steps
from benchfleet.orchestrator.model.alerts import (
    CLOCK,
    IMPROVEMENT,
    REGRESSION,
    DetectedChange,
    StoredChange,
)
from benchfleet.orchestrator.model.results import History, Point, Series, Span

_SAME_WITHIN = 5  # Points by which a change may move between detections, and be the same one.


def detect(
    series: Series, history: History, clock: Clock | None = None
) -> list[tuple[str, DetectedChange]]:
    """Return a history's changes, each with the axis on which its range lies."""
    metric, found = series.metric, []

    def add(first: Point, before: Point, after: Point, size: float, **marks: bool) -> None:
        kind = REGRESSION if metric.harm(size) > 0 else IMPROVEMENT
        axis, since, until = Span.between(before, after)
        ends = first.result, before.result, after.result
        found.append(
            (axis, DetectedChange(series.series, kind, *ends, since, until, size, **marks))
        )

    points = (trusted := history.trusted()).points
    if any(point.cycles for point in points):
        steps = changes_beside(clock or Clock(), points)
    else:
        steps = [(step, False) for step in find_changes(np.array(trusted.values))]
    for step, in_cycles in steps:
        if abs(step.size) >= metric.threshold_at(math.exp(step.before), metric.threshold_or(0)):
            first, before, after = (
                points[at] for at in (step.index, step.earliest - 1, step.latest)
            )
            marks = {"drift": step.drift, "undone": step.undone, "in_cycles": in_cycles}
            add(first, before, after, step.size, **marks)
    if not metric.floor:  # With a floor, zero has a ratio too.
        points = history.calm().points
        for zero_step in find_zero_steps([point.value for point in points]):
            before, after = points[zero_step.before], points[zero_step.after]
            add(after, before, after, math.inf if after.value else -1, undone=zero_step.undone)
    return found


def clock_changes(clock: Clock, known: Clock | None = None) -> list[DetectedChange]:
    """Return a clock's steps, but for those that a `known` one has at the same time."""
    found = []
    for step in clock.steps:
        first, before, after = (
            clock.points[at] for at in (step.index, step.earliest - 1, step.latest)
        )
        if not (known and known.steps and known.steps_between(before, after)):
            ends = first.result, before.result, after.result
            _, *times = Span.between(before, after)
            marks = step.size, step.drift, step.undone
            found.append(DetectedChange(first.series, CLOCK, *ends, times[0], times[1], *marks))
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
