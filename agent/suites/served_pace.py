"""Finds how many calls of a compiled benchmark make a run of some length."""

import json
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites.compiled import write_whole

_MOST_CALLS = 10**9  # As in Go. The compiler may have removed all that a call does.
_MOST_GROWTH = 100  # From one run to the next.
_MARGIN = 1.2  # By which a run aims past its length, as Go's do.
_UNTIMED = 50  # A run's wall time may be so many times its length,
_SET_UPS = 4  # or so many times that of the shortest run, which is mostly set-up.
_SURE_SECONDS = 0.1  # A shorter run may owe its length to a disturbance.


class Run(NamedTuple):
    """Calls that were timed together."""

    calls: int
    seconds: float  # That its timer counted.
    wall: float  # With what it did outside its timer; in Go, but for a set-up.
    call_seconds: float  # As the benchmark reports it.
    cpu_seconds: float = 0  # Of all its threads.
    waited: float = 0  # Seconds for which it was ready to run, and had no CPU.
    figure: float = math.nan  # Its first, in the unit that it reports, which may not be a time.
    counters: Mapping[str, float] = {}  # These two are as in Measurement.
    work: Mapping[str, float] = {}
    allocations: int = 0  # Of all its calls.

    def without_waiting(self) -> "Run":
        """Return the run, less the time that other programs surely took while its timer ran."""
        lost = max(0, min(self.waited, self.wall - self.cpu_seconds))  # Not to its own threads.
        is_by_timer = math.isclose(self.call_seconds * self.calls, self.seconds)
        if not (is_by_timer and 0 < self.wall - lost < self.seconds <= self.wall):
            return self
        seconds = self.wall - lost
        return self._replace(seconds=seconds, wall=seconds, call_seconds=seconds / self.calls)


Timer = Callable[[int], Run]  # Makes so many calls.


def run_for(seconds: float, timer: Timer) -> Run:
    """Make longer and longer runs, and return the first that surely lasts so many seconds."""
    calls, least_wall, was_enough = 1, math.inf, False
    while True:
        run = timer(calls)
        wall = max(run.wall - run.waited, run.cpu_seconds, 1e-9)
        least_wall = min(least_wall, wall)
        most_wall = max(_UNTIMED * seconds, _SET_UPS * least_wall)
        is_enough = run.seconds >= seconds or wall >= most_wall or calls >= _MOST_CALLS
        if is_enough and (was_enough or run.seconds >= _SURE_SECONDS):
            return run
        if not (was_enough := is_enough):
            wall_of_calls = max(wall - least_wall, wall / 10)
            room = min(seconds / max(run.seconds, 1e-9), most_wall / wall_of_calls)
            growth = min(_MARGIN * room, _MOST_GROWTH)
            calls = min(max(calls + 1, int(growth * calls)), _MOST_CALLS)


class Pace(NamedTuple):
    calls: int  # In a run.
    call_seconds: float  # That its timer counts.


class KeptPace:
    """The pace of one build's case in runs of one length, which later processes start from."""

    def __init__(self, tree: Tree, case: str, seconds: float) -> None:
        self._file = tree.scratch / f"pace-{digest(ascii((case, seconds)).encode())}"

    def read(self) -> Pace | None:
        return Pace(*json.loads(self._file.read_text())) if self._file.exists() else None

    def write(self, pace: Pace) -> None:
        write_whole(self._file, json.dumps(pace))
