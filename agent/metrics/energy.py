"""The joules that a GPU uses in one call."""

from benchfleet.agent.metrics.metric import Metric

ENERGY = Metric("energy", "J", threshold=0.1)  # A card's power moves with its temperature.
