"""How far a series has moved lately."""

from statistics import median

from benchfleet.orchestrator.model.results import History

_AT_EACH_END = 5  # Results, whose median shrugs off two odd ones.


def levels(history: History) -> tuple[float, float] | None:
    """Return the level of a history's first few calm points, and that of its last few."""
    values = [point.value for point in history.calm().points]
    if not (count := min(_AT_EACH_END, len(values) // 2)):
        return None
    old, new = median(values[:count]), median(values[-count:])
    # No noise takes a value to zero or from it, so one such result is enough.
    return old, values[-1] if (values[-1] == 0) != (new == 0) else new
