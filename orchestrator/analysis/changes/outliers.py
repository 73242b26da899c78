"""Keeps the proposed steps that a series' own outliers do not explain, and places them.

The noise's density is half Student's t and half the series' own residuals, smoothed. A machine
that is now and then 6% slower has that in its density, so three such runs in a row prove little.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from benchfleet.orchestrator.analysis.changes.scale import LEAST_NOISE, SHORTEST, Floats, middle
from benchfleet.orchestrator.analysis.summary import MAD_TO_SIGMA

# Log likelihood ratios to reach. Outliers come in bursts, so a short episode needs more.
_STEP, _EPISODE, _BURST = 12.0, 14.0, 20.0
_DISSENT = 3.0  # The log likelihood ratio at which one point speaks against a step.
_BANDWIDTH = 0.5
_PLAUSIBLE = 0.05  # Of the likeliest place's probability.


@dataclass(frozen=True)
class Step:
    """Indexes of the first point after it: the likeliest, and the plausible range."""

    index: int
    earliest: int
    latest: int


def confirm(values: Floats, proposed: list[int]) -> list[Step]:
    places = proposed
    while places:
        likelihood = _cumulative_likelihoods(values, places)
        steps = _placed(likelihood, places)
        margin, weakest = min(_removals(likelihood, [step.index for step in steps]))
        if margin > 0:
            return steps
        places = [step.index for at, step in enumerate(steps) if at not in weakest]
    return []


def _student(z: Floats) -> Floats:
    """With three degrees of freedom, up to a constant."""
    base = 1 + z * z / 3
    return 1 / (base * base)


def _cumulative_likelihoods(values: Floats, places: list[int]) -> Floats:
    """For each segment's level, the log likelihood of the first so many points."""
    edges = [0, *places, len(values)]
    levels = np.array([middle(values[start:stop]) for start, stop in pairwise(edges)])
    residuals = values - np.repeat(levels, np.diff(edges))
    scale = max(MAD_TO_SIGMA * middle(np.abs(residuals)), LEAST_NOISE)
    z = (values - levels[:, None]) / scale
    own = _student((z[:, :, None] - residuals / scale) / _BANDWIDTH).mean(axis=2) / _BANDWIDTH
    return np.concatenate([np.zeros((len(levels), 1)), np.log(own + _student(z)).cumsum(axis=1)], 1)


def _placed(likelihood: Floats, places: list[int]) -> list[Step]:
    steps: list[Step] = []
    for at, following in enumerate([*places[1:], likelihood.shape[1] - 1]):
        first = (steps[-1].index if steps else 0) + SHORTEST
        scores = (likelihood[at] - likelihood[at + 1])[first : following - SHORTEST + 1]
        chance = np.exp(scores - scores.max())
        best = int(scores.argmax())
        plausible = np.flatnonzero(chance >= _PLAUSIBLE).tolist()
        steps.append(Step(first + best, first + min(plausible), first + max(plausible)))
    return steps


def _removals(likelihood: Floats, places: list[int]) -> list[tuple[float, list[int]]]:
    """By how much each step, and each two in a row, clear their bar."""
    edges = [0, *places, likelihood.shape[1] - 1]
    fits = np.diff(likelihood[:, edges]).tolist()  # By level and segment.

    def loss(first: int, last: int) -> float:
        """If these segments all took the level of one at their ends."""
        merged = max(sum(fits[level][first : last + 1]) for level in (first, last))
        return float(sum(fits[at][at] for at in range(first, last + 1)) - merged)

    def support(at: int) -> int:
        """The points, on its weaker side, that do not speak against a step."""
        favour = np.diff(likelihood[at + 1] - likelihood[at])
        before, after = -favour[edges[at] : edges[at + 1]], favour[edges[at + 1] : edges[at + 2]]
        return int(min((before > -_DISSENT).sum(), (after > -_DISSENT).sum()))

    singles = [
        (loss(at, at + 1) - _STEP if support(at) >= SHORTEST else -np.inf, [at])
        for at in range(len(places))
    ]
    return singles + [
        (loss(at, at + 2) - _EPISODE - _BURST / (stop - start), [at, at + 1])
        for at, (start, stop) in enumerate(pairwise(places))
    ]
