"""Tells a slow drift from steps."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from benchfleet.orchestrator.analysis.changes.scale import LEAST_NOISE, Floats, middle, winsorized

_MIN_POINTS = 12  # The shortest drift.
_GRID_POINTS = 12  # How many evenly spaced indexes are tried as its start and its end.
_MIN_RISE = 5  # Standard deviations, for a drift in which no step was found.


@dataclass(frozen=True)
class Ramp:
    start: int
    stop: int
    before: float
    after: float


def find_ramp(values: Floats, steps: list[int]) -> Ramp | None:
    """Return a flat, sloping, flat line if one explains the values as well as their steps do."""
    count = len(values)
    if count < 2 * _MIN_POINTS:
        return None
    # With no step, skip the fit unless the first and last fifths differ by more than the noise.
    net_change = abs(middle(values[-count // 5 :]) - middle(values[: count // 5]))
    if not steps and net_change < 2 * middle(np.abs(np.diff(values))) + LEAST_NOISE:
        return None
    values = winsorized(values)
    grid = np.linspace(0, count - 1, _GRID_POINTS).astype(int).tolist()
    spans = [(start, stop) for start, stop in combinations(grid, 2) if stop - start >= _MIN_POINTS]
    starts, stops = np.array(spans).T[:, :, None]
    shapes = np.clip((np.arange(count) - starts) / (stops - starts), 0, 1)
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    rises = centred @ values / (centred * centred).sum(axis=1)
    errors = (values - values.mean() - rises[:, None] * centred).std(axis=1)
    best = int(errors.argmin())
    if steps:  # A ramp must fit 10% better than one step, but may fit 5% worse than several.
        residuals = _step_residuals(values, steps)
        slope = _step_residuals(rises[best] * shapes[best], steps)
        found = errors[best] < residuals.std() * (0.9 if len(steps) == 1 else 1.05)
        # A steep, curved drift fits no ramp well, but unlike stairs it rises between its steps too.
        found |= len(steps) >= 3 and residuals @ slope > slope @ slope / 3
    else:
        found = abs(rises[best]) > _MIN_RISE * max(errors[best], LEAST_NOISE)
    before = float(values.mean() - rises[best] * shapes[best].mean())
    return Ramp(*spans[best], before, before + float(rises[best])) if found else None


def _step_residuals(values: Floats, steps: list[int]) -> Floats:
    return np.concatenate([part - part.mean() for part in np.split(values, steps)])
