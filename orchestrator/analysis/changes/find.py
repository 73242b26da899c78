"""The changes in one series."""

import math
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from benchfleet.orchestrator.analysis.changes.drift import find_ramp
from benchfleet.orchestrator.analysis.changes.outliers import Step, confirm
from benchfleet.orchestrator.analysis.changes.scale import SHORTEST, Floats, middle
from benchfleet.orchestrator.analysis.changes.wander import propose

_WINDOW, _STRIDE = 160, 80  # A long series is taken in overlapping windows, for linear time.
_LEVEL_POINTS = 30  # On each side of a step, that give its size.
_UNDONE = 0.75  # The share of a change that has to go away.


@dataclass(frozen=True)
class Change:
    """Indexes are of the first point after it: the likeliest, and the plausible range."""

    index: int
    earliest: int
    latest: int
    before: float  # Logarithms.
    after: float
    drift: bool = False
    undone: bool = False  # The series has since come back.

    @property
    def size(self) -> float:
        """New ÷ old − 1."""
        return math.expm1(min(self.after - self.before, 700))


def find_changes(values: Floats) -> list[Change]:
    """`values` are positive, and in order."""
    logs = np.log(values)
    found = _with_drifts(logs, _sized(logs, find_steps(logs)))
    # A later, unrelated change does not bring back one that was undone.
    lowest, highest, marked = math.inf, -math.inf, []
    for change in reversed(found):
        mark = change.after + _UNDONE * (change.before - change.after)
        undone = lowest <= mark if change.after > change.before else highest >= mark
        marked.append(replace(change, undone=undone))
        lowest, highest = min(lowest, change.after), max(highest, change.after)
    return marked[::-1]


def find_steps(logs: Floats) -> list[Step]:
    count, found = len(logs), list[Step]()
    if count < 2 * SHORTEST:
        return found
    starts = [*range(0, count - _WINDOW, _STRIDE), max(0, count - _WINDOW)]
    margin = (_WINDOW - _STRIDE) // 2 - 2 * SHORTEST  # Neighbours overlap, so none falls between.
    for start in starts:
        first = max(start + margin if start else 0, found[-1].index + 2 * SHORTEST if found else 0)
        last = count if start == starts[-1] else start + _WINDOW - margin
        window = logs[start : start + _WINDOW]
        for step in confirm(window, propose(window)):
            if first <= start + step.index < last:
                found.append(Step(start + step.index, start + step.earliest, start + step.latest))
    return found


def _sized(logs: Floats, steps: list[Step]) -> list[Change]:
    segments = [logs[a:b] for a, b in pairwise([0, *(step.index for step in steps), len(logs)])]
    return [
        Change(
            step.index,
            step.earliest,
            step.latest,
            middle(old[-_LEVEL_POINTS:]),
            middle(new[:_LEVEL_POINTS]),
        )
        for step, (old, new) in zip(steps, pairwise(segments), strict=True)
    ]


def _with_drifts(logs: Floats, steps: list[Change]) -> list[Change]:
    """A run of steps in one direction may be one drift; so may a series with none."""
    runs = [list(run) for _, run in groupby(steps, lambda it: it.after > it.before)] or [[]]
    found: list[Change] = []
    for at, run in enumerate(runs):
        start = runs[at - 1][-1].index if at else 0
        stop = runs[at + 1][0].index if at + 1 < len(runs) else len(logs)
        if ramp := find_ramp(logs[start:stop], [step.index - start for step in run]):
            first, last = start + ramp.start + 1, start + ramp.stop
            found.append(Change(first, first, last, ramp.before, ramp.after, drift=True))
        else:
            found += run
    return found
