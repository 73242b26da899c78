"""Tells a change in a series from one in its core's clock. docs/detection-method.md has more."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from benchfleet.orchestrator.analysis.changes.find import Change, find_changes
from benchfleet.orchestrator.analysis.changes.scale import SHORTEST, middle, noise_level
from benchfleet.orchestrator.model.results import Point

_LEAST_CLOCK_STEP = 0.02
_FEWEST = 8  # Points with cycles, from which their noise can be compared with that of seconds.
_STEADIER = 0.7  # The most noise that cycles may have, over that of seconds, to be used.
_SIDE = 10  # Points on each side of a step, that show what the clock did there.
_MOST_FITTED = 3  # Steps from which the share of time on the core is tried.
_LEFT_OVER = 0.3  # Of the clock's own change. If no more of a step remains, the clock has made it.


@dataclass(frozen=True)
class Clock:
    """The history of a node's clock. Its points are in order of time, and their values in Hz."""

    points: Sequence[Point] = ()
    steps: Sequence[Change] = ()
    _times: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Clock":
        found = find_changes(np.array([point.value for point in points]))
        steps = [step for step in found if abs(step.size) >= _LEAST_CLOCK_STEP]
        return cls(points, steps, [point.measured_at.timestamp() for point in points])

    def level_at(self, points: Sequence[Point]) -> float:
        """Return the logarithm of the usual clock while these points were measured."""
        return middle(np.log([self.points[self._nearest(point)].value for point in points]))

    def steps_between(self, before: Point, after: Point) -> bool:
        first, last = sorted(map(self._nearest, (before, after)))
        return any(first < step.latest and step.earliest <= last for step in self.steps)

    def _nearest(self, point: Point) -> int:
        time = point.measured_at.timestamp()
        after = min(bisect_left(self._times, time), len(self._times) - 1)
        return min(max(0, after - 1), after, key=lambda at: abs(self._times[at] - time))


def changes_beside(clock: Clock, points: Sequence[Point]) -> list[tuple[Change, bool]]:
    """Return the changes in a series of times, each with whether it was found in cycles.

    Those that the node's clock has made are left out.
    """
    in_seconds = find_changes(np.array([point.value for point in points]))
    if not _is_steadier_in_cycles([point for point in points if point.cycles]):
        return _past_clock_steps(in_seconds, points, clock)
    places = [place for place, point in enumerate(points) if point.cycles]
    in_cycles = [
        replace(
            step,
            index=places[step.index],
            earliest=places[step.earliest - 1] + 1,
            latest=places[step.latest],
        )
        for step in find_changes(np.array([points[place].cycles for place in places]))
    ]
    # Work that the core bounds only in part takes fewer cycles on a slower clock, and no less time.
    in_cycles = [
        step for step in in_cycles if not (step.size < 0 and _is_clocks(step, points, clock))
    ]
    # Cycles miss what came before the first of them, and code that lowers the clock by itself.
    missed = [
        step
        for step in in_seconds
        if not any(_overlap(step, other) for other in in_cycles)
        if step.index < places[SHORTEST] or not _is_clocks(step, points, clock)
    ]
    found = [(step, True) for step in in_cycles] + [(step, False) for step in missed]
    return sorted(found, key=lambda pair: pair[0].index)


def _is_steadier_in_cycles(points: Sequence[Point]) -> bool:
    if len(points) < _FEWEST:
        return False
    seconds, cycles = np.log([(point.value, point.cycles or 1) for point in points]).T
    return noise_level(cycles) < _STEADIER * noise_level(seconds)


def _overlap(step: Change, other: Change) -> bool:
    is_near = step.earliest - SHORTEST <= other.latest and other.earliest - SHORTEST <= step.latest
    return is_near and step.size * other.size > 0


def _past_clock_steps(
    in_seconds: list[Change], points: Sequence[Point], clock: Clock
) -> list[tuple[Change, bool]]:
    """Return the fewest and least changes that any share of time on the core would leave.

    Only a step in the clock shows that share, which lies between none and all.
    """
    known = [place for place, point in enumerate(points) if point.cycles]
    met = [
        step
        for step in in_seconds
        if clock.steps and clock.steps_between(points[step.earliest - 1], points[step.latest])
    ]
    if not met:
        return [(step, False) for step in in_seconds]
    seconds = np.log([point.value for point in points])
    hertz = np.log([(points[place].cycles or 1) / points[place].value for place in known])
    hertz, shares = np.interp(range(len(points)), known, hertz), {1.0}
    for step in met[-_MOST_FITTED:]:
        fall = middle(hertz[: step.earliest][-_SIDE:]) - middle(hertz[step.latest :][:_SIDE])
        shares |= (
            {share} if fall and 0 < (share := (step.after - step.before) / fall) < 1 else set()
        )
    found = {0.0: in_seconds} | {
        share: find_changes(np.exp(seconds + share * (hertz - hertz[0]))) for share in shares
    }
    share = min(
        found,
        key=lambda share: (
            len(found[share]),
            sum(abs(step.after - step.before) for step in found[share]),
        ),
    )
    return [(step, share == 1 and bool(points[step.earliest - 1].cycles)) for step in found[share]]


def _is_clocks(step: Change, points: Sequence[Point], clock: Clock) -> bool:
    """Return whether the time moved at a step as the clock would move it, and no further."""
    before, after = points[: step.earliest][-_SIDE:], points[step.latest :][:_SIDE]
    if not (clock.points and before[-1].cycles and after[0].cycles):
        return False
    by_clock = clock.level_at(before) - clock.level_at(after)
    old, new = (middle(np.log([point.value for point in side])) for side in (before, after))
    is_clear = abs(by_clock) >= math.log1p(_LEAST_CLOCK_STEP) / 2
    is_opposite = step.size * by_clock < 0 and (new - old) * by_clock <= 0
    return is_clear and not is_opposite and 0 < (new - old) / by_clock < 1 + _LEFT_OVER
