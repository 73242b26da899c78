"""The peak resident memory that a case adds."""

from benchfleet.agent.metrics.metric import Metric

# Where libraries and the stack fall moves the peak by some pages, so small changes mean nothing.
MEMORY = Metric("memory", "B", threshold=0.05, least_change=1 << 20, steady=True)

# A case that keeps memory on every call is charged with what so many calls would keep.
LEAK_CALLS = 10_000
