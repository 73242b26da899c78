"""How far a series has moved lately."""

from statistics import median

from benchfleet.orchestrator.model.results import History

_AT_EACH_END = 5  # Results, whose median shrugs off two odd ones.


def recent_change(history: History) -> float | None:
    """Return the relative change from a history's first few trusted points to its last few."""
    values = history.trusted().values
    count = min(_AT_EACH_END, len(values) // 2)
    return median(values[-count:]) / median(values[:count]) - 1 if count else None
