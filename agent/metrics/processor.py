"""What the processor does in one call, outside the kernel."""

from benchfleet.agent.metrics.metric import Metric

INSTRUCTIONS = Metric("instructions", "1", threshold=0.005, steady=True)
CYCLES = Metric("cycles", "1", threshold=0.02)
# Misses depend on where memory and code happen to lie, and a quick call may have next to none.
CACHE_MISSES = Metric("cache-misses", "1", threshold=0.25, least_change=1)
BRANCH_MISSES = Metric("branch-misses", "1", threshold=0.25, least_change=1)

# Each one's type and config for perf_event_open, from linux/perf_event.h.
EVENTS = {CYCLES: (0, 0), INSTRUCTIONS: (0, 1), CACHE_MISSES: (0, 3), BRANCH_MISSES: (0, 5)}


def event_of(metric: Metric) -> tuple[int, int]:
    return next(event for known, event in EVENTS.items() if known.name == metric.short_name)
