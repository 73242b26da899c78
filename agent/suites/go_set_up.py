"""Finds Go benchmarks that time their set-up too, which a short run would give too much weight."""

import json
import math
from statistics import median

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites.served_pace import Run, Timer

# A run lasts the first of these seconds that dwarfs any timed set-up. The last is Go's own default.
_LENGTHS, _DWARFS = (0.002, 0.02, 0.2, 1), 50
_OUTWEIGHS = 5  # So many times as long as its set-up is a run from which that is subtracted.
_LEAST_SECONDS = 2e-5  # Cold caches can make any run of one call this long.
_LEAST_SHARE = 1 / 4  # Of a run of one call, from which a set-up counts.
_FEWEST_TRIALS, _MOST_TRIALS = 2, 9
_SECONDS = 0.5  # After which no further trial begins.


class TimedSetUp:
    """What is found outlasts the revision, since both sides of a gate must run for equally long."""

    def __init__(self, tree: Tree, folder: str, name: str) -> None:
        self._mark = tree.lasting / f"go-set-up-{digest(json.dumps([folder, name]).encode())}"
        self._length = self._mark.with_suffix(".seconds")

    @property
    def run_seconds(self) -> float:
        """The least that a run may last; 0 if no timed set-up was found."""
        return float((self._mark.exists() and self._mark.read_text()) or 0)

    @property
    def subtracted_run_seconds(self) -> float:
        """The same, if the set-up is subtracted."""
        seconds = (self._length.exists() and self._length.read_text()) or math.inf
        return min(_OUTWEIGHS * float(seconds), self.run_seconds)

    def look_for(self, timer: Timer) -> None:
        """Compare runs of one call and of two. A mark is costly, so noise must not make one."""
        shares, set_ups, spent = list[float](), list[float](), 0.0
        while len(shares) < _MOST_TRIALS and spent < _SECONDS:
            one = timer(1)
            if not _LEAST_SECONDS < one.seconds < _LENGTHS[-1]:
                return
            two = timer(2)
            set_ups.append(2 * (one.call_seconds - two.call_seconds))
            shares.append(set_ups[-1] / one.call_seconds)
            spent += one.wall + two.wall
            if len(shares) >= _FEWEST_TRIALS and median(shares) < _LEAST_SHARE:
                return
        if median(shares) >= _LEAST_SHARE:
            dwarfing = (length for length in _LENGTHS if length > _DWARFS * median(set_ups))
            self._mark.write_text(str(max(next(dwarfing, _LENGTHS[-1]), self.run_seconds)))
            self._length.write_text(str(median(set_ups)))


def without_set_up(run: Run, timer: Timer) -> float:
    """Return the time of a call, by what a run's calls add to a run of one."""
    added = run.calls * run.call_seconds - timer(1).call_seconds
    return added / (run.calls - 1) if run.calls > 1 and added > 0 else run.call_seconds
