"""The changes in one series."""

import math
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from benchfleet.orchestrator.analysis.changes.drift import find_ramp
from benchfleet.orchestrator.analysis.changes.outliers import Step, confirm_steps
from benchfleet.orchestrator.analysis.changes.scale import SHORTEST, Floats, middle
from benchfleet.orchestrator.analysis.changes.slow_noise import propose_steps

_WINDOW, _STRIDE = 160, 80  # A long series is taken in overlapping windows, for linear time.
_LEVEL_POINTS = 30  # How many points on each side of a step give its size.
_UNDONE = 0.75  # A change counts as undone once this share of it has gone away.


@dataclass(frozen=True)
class Change(Step):
    """A Change is a step or a drift, with the levels before and after it."""

    before: float  # Logarithms.
    after: float
    drift: bool = False
    undone: bool = False  # The series has since come back.

    @property
    def size(self) -> float:
        """Return new ÷ old − 1."""
        return math.expm1(min(self.after - self.before, 700))  # A float overflows past e^709.


def find_changes(values: Floats) -> list[Change]:
    """Return the steps and drifts in a series of positive values."""
    logs = np.log(values)
    found = _with_drifts(logs, _with_levels(logs, find_steps(logs)))
    # A later, unrelated change does not bring back one that was undone.
    lowest, highest, marked = math.inf, -math.inf, []
    for change in reversed(found):
        recovered = change.after + _UNDONE * (change.before - change.after)
        undone = lowest <= recovered if change.after > change.before else highest >= recovered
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
        for step in confirm_steps(window, propose_steps(window)):
            if first <= start + step.index < last:
                found.append(Step(start + step.index, start + step.earliest, start + step.latest))
    return found


def _with_levels(logs: Floats, steps: list[Step]) -> list[Change]:
    segments = [logs[a:b] for a, b in pairwise([0, *(step.index for step in steps), len(logs)])]
    return [
        Change(**vars(step), before=middle(old[-_LEVEL_POINTS:]), after=middle(new[:_LEVEL_POINTS]))
        for step, (old, new) in zip(steps, pairwise(segments), strict=True)
    ]


def _with_drifts(logs: Floats, steps: list[Change]) -> list[Change]:
    """Replace each run of steps in one direction, or a series with none, by a drift that fits."""
    runs = [list(run) for _, run in groupby(steps, lambda step: step.after > step.before)] or [[]]
    found: list[Change] = []
    for index, run in enumerate(runs):
        start = runs[index - 1][-1].index if index else 0
        stop = runs[index + 1][0].index if index + 1 < len(runs) else len(logs)
        if ramp := find_ramp(logs[start:stop], [step.index - start for step in run]):
            first, last = start + ramp.start + 1, start + ramp.stop
            found.append(Change(first, first, last, ramp.before, ramp.after, drift=True))
        else:
            found += run
    return found
