"""How often one call asks an allocator for memory."""

from benchfleet.agent.metrics.metric import Metric

# It is an average over calls, so half an allocation separates "one more" from none.
ALLOCATIONS = Metric("allocations", "1", threshold=0.02, least_change=0.5, steady=True)
