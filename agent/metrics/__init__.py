"""The metrics that benchfleet can measure. A new one is a file here, and an entry in METRICS."""

from dataclasses import replace
from functools import lru_cache

from benchfleet.agent.metrics.memory import MEMORY
from benchfleet.agent.metrics.metric import FIRST_NAMES, Metric
from benchfleet.agent.metrics.time import TIME

__all__ = ["ALL", "FIRST", "KNOWN_NAMES", "MEMORY", "METRICS", "TIME", "Metric", "metric_named"]

METRICS = {metric.name: metric for metric in (TIME, MEMORY)}
ALL, FIRST = "all", "first"  # These ask for every metric of a case, and for its first.
KNOWN_NAMES = (*METRICS, *FIRST_NAMES, ALL, FIRST)


@lru_cache(maxsize=256)
def metric_named(name: str, unit: str, better: str) -> Metric:
    """Return a metric in that unit and direction, with its other rules if it is one of METRICS."""
    return replace(METRICS.get(name, Metric(name, unit)), unit=unit, better=better)
