"""The size of the noise in a series of logarithms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

SHORTEST = 3  # Points between two steps, and between a step and either end.
LEAST_NOISE = 2e-4  # Rounded or counted values may show none at all.
_CLIP = 2.5  # Standard deviations from the running median.


def middle(values: Floats) -> float:
    """The median; several times faster than NumPy's on short arrays."""
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def noise_level(values: Floats) -> float:
    """A standard deviation, from successive differences, that steps and outliers hardly move."""
    gaps = np.sort(np.abs(np.diff(values)))
    kept = gaps[: max(1, int(0.8 * len(gaps)))]
    return max(float(kept.mean()) / 0.79, LEAST_NOISE)  # The mean of |N(0, 2)|'s smallest 80%.


def clipped(values: Floats) -> Floats:
    """A median of five follows a step of three points or more, and ignores two outliers."""
    count = len(values)
    windows = np.clip(np.arange(count), 2, count - 3)[:, None] + np.arange(-2, 3)
    running = np.sort(values[windows], axis=1)[:, 2]
    reach = _CLIP * noise_level(values)
    result: Floats = np.clip(values, running - reach, running + reach)
    return result
