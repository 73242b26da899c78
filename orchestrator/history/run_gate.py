"""Judges a stored run against the history of its series."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.errors import BadInput, BenchfleetError, NothingToCompare
from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.analysis.intervals import Crowd, Habit, Verdict, interval, judge
from benchfleet.orchestrator.history.judged import (
    Comparison,
    Judged,
    Side,
    grouped,
    median_error,
    other_hardware,
    too_little,
    unjudged,
    unusable,
    values,
)
from benchfleet.orchestrator.records import Kind, State
from benchfleet.orchestrator.store import histories, results, runs
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.histories import History


def judge_run(
    transaction: Transaction, run: int, patterns: Sequence[str], threshold: float
) -> Comparison:
    if (record := runs.get(transaction, run)).state != State.DONE:
        raise NothingToCompare(f"run {run} is {record.state}, so not all of it is measured")
    if record.unreadable:
        raise BenchfleetError(f"run {run} cannot be judged: {record.unreadable}")
    found = results.find(transaction, patterns, run=run)
    if not found:
        error = BadInput if patterns else NothingToCompare
        raise error(f"run {run} measured no case{' that matches' * bool(patterns)}")
    sides = list(grouped(found, lambda one: one.series).values())
    pasts = histories.read(transaction, [side[0].series for side in sides])
    earlier = [_earlier(pasts[side[0].series], side) for side in sides]
    habits = [Habit.of(past) for past in earlier]
    crowd, cases = Crowd.of([habit for habit in habits if habit]), []
    skipped = {}
    for side, past, habit in zip(sides, earlier, habits, strict=True):
        problem = unusable(side, was_positive=True)
        if habit:
            cases.append(problem or judge_against(habit, side, threshold, crowd))
        elif past:
            cases.append(problem or _with_little_history(past, side))
        elif side[-1].status != Status.SKIPPED:
            cases.append(_without_history(transaction, side))
        else:
            skipped[f"{side[-1].case} on {side[-1].node}"] = f"skipped: {side[-1].reason}"
    if record.kind == Kind.IMPORT:  # A file is a whole suite; a run may have asked for part.
        cases += _removed(transaction, found, pasts, patterns)
    unmatched = results.unmatched(patterns, [result.case for result in found])
    return Comparison(cases, unmatched=unmatched, left_out=skipped)


def _removed(
    transaction: Transaction, found: Side, pasts: dict[int, History], patterns: Sequence[str]
) -> list[Judged]:
    """The cases that the file before this one had, on the same nodes, and this one lacks."""
    earlier = (point.run for past in pasts.values() for point in past.points)
    if (previous := max((run for run in earlier if run < found[0].run), default=None)) is None:
        return []
    present = {(one.node, one.case) for one in found}
    before = results.find(transaction, patterns, run=previous, nodes={one.node for one in found})
    gone = {(it.node, it.case): it for it in before if (it.node, it.case) not in present}
    return [unjudged(one, Verdict.REMOVED) for one in gone.values()]


def _earlier(history: History, side: Side) -> list[float]:
    """What came before the run: in the history's own order if the run is in it, else by time."""
    own = next((at for at, point in enumerate(history.points) if point.run == side[0].run), None)
    if own is not None:
        return [point.value for point in history.points[:own]]
    return [point.value for point in history.points if point.measured_at <= side[0].measured_at]


def _with_little_history(past: Sequence[float], side: Side) -> Judged:
    change = math.expm1(min(math.log(median(values(side))) - math.log(median(past)), 700))
    return replace(unjudged(side[-1], Verdict.INCONCLUSIVE, too_little(len(past))), change=change)


def judge_against(habit: Habit, side: Side, threshold: float, crowd: Crowd) -> Judged:
    """A lone result is a regression only beyond the reach of outliers."""
    judged = unjudged(side[-1], Verdict.INCONCLUSIVE)
    shift = math.log(median(values(side))) - habit.level
    error = math.hypot(median_error(len(values(side))), median_error(habit.level_points))
    low, high = interval(shift, habit.sigma * error, habit.freedom)
    verdict = judge(low, high, judged.better, threshold)
    reach = crowd.reach(habit, len(values(side))) * error
    judged = replace(judged, change=math.expm1(min(shift, 700)), low=low, high=high)
    if verdict == Verdict.UNCHANGED or (verdict != Verdict.INCONCLUSIVE and abs(shift) > reach):
        return replace(judged, verdict=verdict)
    smallest = max(math.expm1(min(reach, 700)), threshold)
    return replace(judged, reason=f"one run of this series shows only changes over {smallest:.0%}")


def _without_history(transaction: Transaction, side: Side) -> Judged:
    one = side[-1]
    if one.status.broken:
        return unjudged(one, Verdict.BROKEN, f"{one.status}: {one.reason}")
    siblings = histories.list_series(
        transaction, ids=histories.series_of_case(transaction, one.series)
    )
    if other := next((it for it in siblings if it.node == one.node and it.id != one.series), None):
        return unjudged(one, Verdict.UNMEASURED, other_hardware(other, one))
    return unjudged(one, Verdict.NEW, "no history on this node")
