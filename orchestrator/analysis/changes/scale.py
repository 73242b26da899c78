"""The size of the noise in a series of logarithms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

SHORTEST = 3  # Points between two steps, and between a step and either end.
LEAST_NOISE = 2e-4  # Rounded or counted values may show none at all.
_CLIP = 2.5  # Standard deviations from the running median.


def middle(values: Floats) -> float:
    """Return the median, several times faster than NumPy does on short arrays."""
    ordered = np.sort(values)
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def noise_level(values: Floats) -> float:
    """Estimate the standard deviation from successive differences, robust to steps and outliers."""
    differences = np.sort(np.abs(np.diff(values)))
    kept = differences[: max(1, int(0.8 * len(differences)))]
    return max(float(kept.mean()) / 0.79, LEAST_NOISE)  # The mean of |N(0, 2)|'s smallest 80%.


def winsorized(values: Floats) -> Floats:
    """Clip values to near a running median of five, which follows a step but not two outliers."""
    count = len(values)
    windows = np.clip(np.arange(count), 2, count - 3)[:, None] + np.arange(-2, 3)
    running = np.sort(values[windows], axis=1)[:, 2]
    margin = _CLIP * noise_level(values)
    return np.clip(values, running - margin, running + margin)
