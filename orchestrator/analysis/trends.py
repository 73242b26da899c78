"""How far a series has moved lately."""

import math
from statistics import median

from benchfleet.orchestrator.analysis.baselines import Baseline, far_beyond
from benchfleet.orchestrator.model.results import History

_AT_EACH_END = 5  # Results, whose median shrugs off two odd ones.


def levels(history: History, cases: int) -> tuple[float, float] | None:
    """Return the level of a history's first few calm points, and that of its last few.

    The last point alone sets that level if noise cannot explain it, among so many cases.
    """
    values = [point.value for point in history.calm().points]
    if not (count := min(_AT_EACH_END, len(values) // 2)):
        return None
    old, new = median(values[:count]), median(values[-count:])
    return old, values[-1] if _ends_beyond_noise(history, new, cases) else new


def _ends_beyond_noise(history: History, level: float, cases: int) -> bool:
    """Apply the rule by which a lone result always fails `gate --run`."""
    last = history.calm().points[-1].value
    if min(last, level) <= 0:
        return (last == 0) != (level == 0)  # No noise takes a value to zero or from it.
    distance = abs(math.log(max(last, history.floor) / max(level, history.floor)))
    if distance <= far_beyond(0, cases):  # This spares nearly all series the search for steps.
        return False
    baseline = Baseline.of(history.trusted().values)
    return baseline is not None and distance > far_beyond(baseline.worst_outlier, cases)
