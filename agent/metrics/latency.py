"""The time of all calls, where `time` keeps only the fastest. These two see a rare stall."""

import math

from benchfleet.agent.metrics.metric import Metric

MEAN = Metric("mean", "s", summary="mean", threshold=0.10)
P99 = Metric("p99", "s", summary="p99", threshold=0.25)

_FOR_A_STALL = 120  # Calls, among which one that comes every hundredth call is sure to be.
_LONGEST_SURE_CALL = 0.0125  # Seconds. Such a stall may be missed among longer calls.


def calls_for_mean(call_seconds: float) -> int:
    """Return how many calls a process makes for the mean: 300 if they are quick, else fewer."""
    if call_seconds > _LONGEST_SURE_CALL:
        return max(5, int(0.5 / call_seconds))
    return math.ceil(max(0.02 / call_seconds, min(300, 0.3 / call_seconds), _FOR_A_STALL))


def calls_for_look(call_seconds: float) -> int:
    """Return the fewest calls in a row that a gate's look at the mean has to take in."""
    if call_seconds > _LONGEST_SURE_CALL:
        return int(0.5 / call_seconds)
    return math.ceil(max(0.02 / call_seconds, 100))


def calls_for_p99(call_seconds: float) -> int:
    """Return how many single calls a process times: whole hundreds, if 10 s allow for one."""
    hundreds = min(10, max(1, int(0.005 / call_seconds)))  # Up to 0.5 s of them.
    return min(100 * hundreds, max(5, int(10 / call_seconds)))
