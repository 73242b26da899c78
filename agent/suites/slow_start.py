"""Finds compiled benchmarks whose first calls are so slow that a short run times nothing else.

A cache may fill over many calls, or each run may build a table in its first. A tool's own runs
are long enough to get past that, and benchfleet's are not, unless a case is known to need it.
"""

from collections.abc import Callable
from contextlib import suppress

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.python_source import digest

CANNOT_COUNT = "its first calls are far slower than later ones, and would be what is counted"

_TRIAL_CALLS, _TRIAL_SECONDS = 1000, 0.1  # A trial ends with the first of these.
_QUICK_CALL = 5e-6  # Seconds. The usual runs have as many such calls as a trial has.
_SLOW_CALL = 0.5  # Seconds. The tools themselves time such calls singly.
_LONGEST_TRIAL = 1  # Seconds, with all that the benchmark does while its timer is stopped.
_LONG_CALLS = 40  # A run that has to get past slow calls lasts as long as so many of them.
_FASTER = 4  # Times, that a trial's calls must be.


class SlowStart:
    def __init__(self, tree: Tree, case: str) -> None:
        name = f"slow-start-{digest(ascii(case).encode())}"
        # What is found outlasts the revision, since both sides of a gate must run alike.
        self._found, self._tried = tree.lasting / name, tree.scratch / name

    @property
    def is_found(self) -> bool:
        return self._found.exists()

    def long_run(self, most_seconds: float) -> float:
        """Return the seconds that a run needs to get past the slow start that was found."""
        seconds = _LONG_CALLS * float(self._found.read_text())
        return min(max(seconds, 2 * _TRIAL_SECONDS), most_seconds)

    @property
    def is_tried(self) -> bool:
        return self._tried.exists()

    def check_countable(self, confirm: Callable[[], bool] = lambda: True) -> None:
        """Refuse a count if this revision starts slowly, and `confirm` finds so too."""
        if self.is_tried and self._tried.read_text() and confirm():
            raise Refused(Status.SKIPPED, CANNOT_COUNT)

    def look_for(
        self, call_seconds: float, timed_share: float, trial: Callable[[float], float]
    ) -> None:
        """Compare a short run with a `trial`, which takes a length and returns a call's time.

        `timed_share` is the part of the short run's process that its timer counted.
        """
        found = False
        if _QUICK_CALL < call_seconds < _SLOW_CALL:
            seconds = min(_TRIAL_CALLS * call_seconds, _TRIAL_SECONDS, timed_share * _LONGEST_TRIAL)
            with suppress(Refused):  # It may work only for a few calls.
                found = is_far_faster(trial(max(seconds, 2 * call_seconds)), call_seconds)
        if found and not (self.is_found and float(self._found.read_text()) > call_seconds):
            self._found.write_text(str(call_seconds))
        self._tried.write_text("found" if found else "")


def is_far_faster(seconds: float, earlier_seconds: float) -> bool:
    return seconds * _FASTER < earlier_seconds
