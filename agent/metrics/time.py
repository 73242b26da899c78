"""The seconds that one call takes."""

from benchfleet.agent.metrics.metric import Metric

# Other programs can only slow a sample down, so the least is the cleanest.
TIME = Metric("time", "s", summary="least")
