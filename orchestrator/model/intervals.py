"""How far another run's result may lie from this one's, judged by this one's rounds."""

import math
from collections.abc import Sequence

from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.student import t_quantile

MEDIAN_ERROR = 1.25  # A median's standard error, over a mean's.
_BETWEEN_RUNS = 0.0075  # The standard deviation of what changes too slowly for rounds to show.
_WIDEST_MARGIN = 50  # A wider one tells nothing more, and could overflow.
_LEAST_FENCE = 0.02  # A round is no outlier within this of the others.


def standard_error(values: Sequence[float]) -> float | None:
    """Return the standard error of the log of the rounds' median; None without two above 0."""
    if len(values) < 2 or min(values) <= 0:
        return None
    logs = sorted(map(math.log, values))
    if len(logs) >= 5:  # One wild round does not move the median, so it is winsorized.
        lowest = max(logs[0], logs[1] - 2 * (logs[-1] - logs[1]) - _LEAST_FENCE)
        highest = min(logs[-1], logs[-2] + 2 * (logs[-2] - logs[0]) + _LEAST_FENCE)
        logs = [lowest, *logs[1:-1], highest]
    mean = sum(logs) / len(logs)
    variance = sum((log - mean) ** 2 for log in logs) / (len(logs) - 1)
    return math.hypot(MEDIAN_ERROR * math.sqrt(variance / len(logs)), _BETWEEN_RUNS)


def margin(values: Sequence[float]) -> float | None:
    """Return the log ratio within which another run's median falls nine times in ten."""
    error = standard_error(values)
    return error and t_quantile(len(values) - 1, 0.95) * math.sqrt(2) * error  # Both runs have it.


def interval_ratio(log_ratio: float | None) -> float | None:
    """Return a margin as the ratio from a value to either end of its interval."""
    return math.exp(min(log_ratio, _WIDEST_MARGIN)) if log_ratio else None


def error_of(result: Result) -> float | None:
    """Return a result's standard error: from its rounds, or from the interval that a file gave."""
    if result.margin and result.rounds > 1 and not result.round_values:
        return math.log1p(result.margin) / (t_quantile(result.rounds - 1, 0.95) * math.sqrt(2))
    return standard_error(result.round_values)
