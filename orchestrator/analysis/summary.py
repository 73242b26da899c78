"""From raw samples to one value."""

from collections.abc import Sequence
from statistics import median

MAD_TO_SIGMA = 1.4826


def round_value(samples: Sequence[float]) -> float:
    """One process's time. Interference only ever adds to a sample, so the least is the cleanest."""
    return min(samples)


def summarise(values: Sequence[float]) -> tuple[float, float | None]:
    """The median, and the spread: a robust standard deviation, as a share of the median."""
    middle = median(values)
    if len(values) < 2 or not middle:
        return middle, None
    return middle, MAD_TO_SIGMA * median(abs(value - middle) for value in values) / abs(middle)
