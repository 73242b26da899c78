"""Keeps the proposed steps that a series' own outliers do not explain, and places them.

The noise's density is half Student's t and half the series' own residuals, smoothed. A machine
that is now and then 6% slower has that in its density, so three such runs in a row prove little.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from benchfleet.orchestrator.analysis.changes.scale import LEAST_NOISE, SHORTEST, Floats, middle
from benchfleet.orchestrator.analysis.summary import MAD_TO_SIGMA

# The log likelihood ratios that a step needs, and an episode (two steps in a row). Outliers come
# in bursts, so an episode needs _BURST ÷ its length more.
_STEP, _EPISODE, _BURST = 12.0, 14.0, 20.0
_CONTRADICTION = 3.0  # The log likelihood ratio at which one point speaks against a step.
_BANDWIDTH = 0.5  # The width of the kernel that smooths the residuals, in standard deviations.
_PLAUSIBLE = 0.05  # An index is plausible from this share of the likeliest one's probability.


@dataclass(frozen=True)
class Step:
    """A Step gives the index of the first point after it: the likeliest, and a plausible range."""

    index: int
    earliest: int
    latest: int


def confirm_steps(values: Floats, places: list[int]) -> list[Step]:
    while places:
        likelihood = _cumulative_likelihoods(values, places)
        steps = _locate_steps(likelihood, places)
        margin, weakest = min(_margins(likelihood, [step.index for step in steps]))
        if margin > 0:
            return steps
        places = [step.index for number, step in enumerate(steps) if number not in weakest]
    return []


def _t_density(z: Floats) -> Floats:
    """Return the density of Student's t with three degrees of freedom, up to a constant."""
    base = 1 + z * z / 3
    return 1 / (base * base)


def _cumulative_likelihoods(values: Floats, places: list[int]) -> Floats:
    """Return the log likelihood of each prefix of the series, at each segment's level."""
    edges = [0, *places, len(values)]
    levels = np.array([middle(values[start:stop]) for start, stop in pairwise(edges)])
    residuals = values - np.repeat(levels, np.diff(edges))
    scale = max(MAD_TO_SIGMA * middle(np.abs(residuals)), LEAST_NOISE)
    z = (values - levels[:, None]) / scale
    empirical = (
        _t_density((z[:, :, None] - residuals / scale) / _BANDWIDTH).mean(axis=2) / _BANDWIDTH
    )
    cumulative = np.log(empirical + _t_density(z)).cumsum(axis=1)
    return np.concatenate([np.zeros((len(levels), 1)), cumulative], axis=1)


def _locate_steps(likelihood: Floats, places: list[int]) -> list[Step]:
    steps: list[Step] = []
    for step, following in enumerate([*places[1:], likelihood.shape[1] - 1]):
        first = (steps[-1].index if steps else 0) + SHORTEST
        scores = (likelihood[step] - likelihood[step + 1])[first : following - SHORTEST + 1]
        chance = np.exp(scores - scores.max())
        plausible = (first + np.flatnonzero(chance >= _PLAUSIBLE)).tolist()
        steps.append(Step(first + int(scores.argmax()), min(plausible), max(plausible)))
    return steps


def _margins(likelihood: Floats, places: list[int]) -> list[tuple[float, list[int]]]:
    """Return by how much each step, and each two in a row, pass their threshold."""
    edges = [0, *places, likelihood.shape[1] - 1]
    fits = np.diff(likelihood[:, edges]).tolist()  # By level and segment.

    def loss(first: int, last: int) -> float:
        """Return the log likelihood lost if these segments all took the level of an outer one."""
        merged = max(sum(fits[level][first : last + 1]) for level in (first, last))
        return float(sum(fits[level][level] for level in range(first, last + 1)) - merged)

    def support(step: int) -> int:
        """Count the points that do not contradict a step, on the side that has fewer."""
        favour = np.diff(likelihood[step + 1] - likelihood[step])
        start, split, stop = edges[step : step + 3]
        before, after = -favour[start:split], favour[split:stop]
        return int(min((before > -_CONTRADICTION).sum(), (after > -_CONTRADICTION).sum()))

    singles = [
        (loss(step, step + 1) - _STEP if support(step) >= SHORTEST else -np.inf, [step])
        for step in range(len(places))
    ]
    return singles + [
        (loss(step, step + 2) - _EPISODE - _BURST / (stop - start), [step, step + 1])
        for step, (start, stop) in enumerate(pairwise(places))
    ]
