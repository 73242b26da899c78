"""The metrics that benchfleet can measure. A new one is a file here, and an entry in METRICS."""

from dataclasses import replace
from functools import lru_cache

from benchfleet.agent.metrics.allocations import ALLOCATIONS
from benchfleet.agent.metrics.energy import ENERGY
from benchfleet.agent.metrics.latency import MEAN, P99
from benchfleet.agent.metrics.memory import MEMORY
from benchfleet.agent.metrics.metric import (
    COUNTER,
    FIRST_NAMES,
    HARDWARE,
    LOWER,
    QEMU,
    UNKNOWN,
    VALGRIND,
    Metric,
)
from benchfleet.agent.metrics.processor import EVENTS, INSTRUCTIONS
from benchfleet.agent.metrics.time import TIME

__all__ = [
    "ALL",
    "ALLOCATIONS",
    "COUNTER",
    "ENERGY",
    "FIRST",
    "HARDWARE",
    "INSTRUCTIONS",
    "KNOWN_NAMES",
    "LOWER",
    "MEAN",
    "MEMORY",
    "METRICS",
    "P99",
    "QEMU",
    "TIME",
    "UNKNOWN",
    "VALGRIND",
    "Metric",
    "metric_named",
]

METRICS = {
    metric.name: metric for metric in (TIME, MEAN, P99, MEMORY, ALLOCATIONS, *EVENTS, ENERGY)
}
ALL, FIRST = "all", "first"  # These ask for every metric of a case, and for its first.
KNOWN_NAMES = (*METRICS, *FIRST_NAMES, ALL, FIRST)


@lru_cache(maxsize=256)
def metric_named(name: str, unit: str, better: str) -> Metric:
    """Return one of METRICS, if it has that name and unit; else a metric with no special rules."""
    plain = Metric(name, unit, better)
    known = METRICS.get(plain.short_name)
    if not known or known.unit != unit or plain.source == COUNTER:
        return plain
    return replace(known, name=name, better=better)
