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
    """Return one of METRICS, if it has that name and unit; else a metric with no special rules."""
    known = METRICS.get(name)
    return replace(known if known and known.unit == unit else Metric(name, unit), better=better)
