"""Tells a slow drift from steps."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from benchfleet.orchestrator.analysis.changes.scale import LEAST_NOISE, Floats, clipped, middle

_SHORTEST = 12  # Points that a drift takes.
_GRID = 12  # Places at which it may begin and end.
_SIZE = 5  # Standard deviations, for a drift in which no step was found.


@dataclass(frozen=True)
class Ramp:
    start: int
    stop: int
    before: float
    after: float


def find_ramp(values: Floats, steps: list[int]) -> Ramp | None:
    """A flat, rising, flat line that explains these values as well as their steps do."""
    count = len(values)
    if count < 2 * _SHORTEST:
        return None
    ends = abs(middle(values[-count // 5 :]) - middle(values[: count // 5]))
    if not steps and ends < 2 * middle(np.abs(np.diff(values))) + LEAST_NOISE:
        return None
    values = clipped(values)
    grid = np.linspace(0, count - 1, _GRID).astype(int).tolist()
    spans = [(start, stop) for start, stop in combinations(grid, 2) if stop - start >= _SHORTEST]
    starts, stops = np.array(spans).T[:, :, None]
    shapes = np.clip((np.arange(count) - starts) / (stops - starts), 0, 1)
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    rises = centred @ values / (centred * centred).sum(axis=1)
    misfits = (values - values.mean() - rises[:, None] * centred).std(axis=1)
    best = int(misfits.argmin())
    if steps:  # One step is the simpler story; several are not.
        left, slope = (_less_stairs(it, steps) for it in (values, rises[best] * shapes[best]))
        found = misfits[best] < left.std() * (0.9 if len(steps) == 1 else 1.05)
        # A steep, curved drift fits no ramp well, but unlike stairs it rises between its steps too.
        found |= len(steps) >= 3 and left @ slope > slope @ slope / 3
    else:
        found = abs(rises[best]) > _SIZE * max(misfits[best], LEAST_NOISE)
    before = float(values.mean() - rises[best] * shapes[best].mean())
    return Ramp(*spans[best], before, before + float(rises[best])) if found else None


def _less_stairs(values: Floats, steps: list[int]) -> Floats:
    return np.concatenate([part - part.mean() for part in np.split(values, steps)])
