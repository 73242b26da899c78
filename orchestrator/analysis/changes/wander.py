"""Proposes the steps that a series' own wandering does not explain.

The noise is taken as white plus one of several slow processes, each weighed by how well it fits.
A step has to make the series much more probable over all of those, so a series that wanders needs
a sharper step than one that does not.
"""

from functools import lru_cache

import numpy as np

from benchfleet.orchestrator.analysis.changes.scale import LEAST_NOISE, SHORTEST, Floats, clipped

_EVIDENCE = 4.5  # The log of the Bayes factor for a step at one place: about one in a hundred.
_USUAL_STEP = 4.0  # In standard deviations: the prior's scale.
# Each slow process: its lag-1 correlation, its variance over the white noise's, and its prior.
_WANDERS = (
    (0.0, 0.0, 4),
    *((0.5, share, 1) for share in (0.3, 1.0, 4.0)),
    *((0.85, share, 1) for share in (0.15, 0.5, 2.0)),
    *((0.98, share, 0.5) for share in (1.0, 5.0)),
)


def propose(values: Floats) -> list[int]:
    """The index of the first point after each step. Time grows with the square of the length."""
    fit, chosen = _Fit(clipped(values)), list[int]()
    while True:
        evidence = fit.evidence(chosen)
        if evidence.max() > _EVIDENCE:
            chosen.append(int(evidence.argmax()))
        elif episode := fit.episode(chosen, evidence):
            chosen += episode
        else:
            break
    for _ in range(len(chosen) if len(chosen) > 1 else 0):
        # Place each anew given the others, and drop those that they have made needless.
        evidence = fit.evidence(chosen[1:])
        chosen = chosen[1:] + [int(evidence.argmax())] * bool(evidence.max() > _EVIDENCE)
    return sorted(at + 1 for at in chosen)


class _Fit:
    """Among a series' differences a step is one free term, so fitting it is a rank-one update."""

    def __init__(self, values: Floats) -> None:
        self._values, gaps = values, np.diff(values)
        self._precision, self._diagonal, self._weight = _models(len(values))
        self._scores = self._precision @ gaps
        self._misfit = self._scores @ gaps

    def evidence(self, fixed: list[int]) -> Floats:
        """The log Bayes factor for one more step, at each difference."""
        scores, diagonal, misfit, weight = self._scores, self._diagonal, self._misfit, self._weight
        count, rows = len(self._values) - 1, list[Floats]()
        barred = np.zeros(count, bool)
        barred[: SHORTEST - 1] = barred[1 - SHORTEST :] = True
        for at in fixed:
            root = np.sqrt(diagonal[:, at, None])
            row = (self._precision[:, at] - sum(it[:, at, None] * it for it in rows)) / root
            fitted = scores[:, at, None] / root
            weight = weight - np.log1p(_USUAL_STEP**2 * diagonal[:, at]) / 2
            scores, diagonal = scores - fitted * row, diagonal - row * row
            misfit = misfit - fitted[:, 0] ** 2
            rows.append(row)
            barred[max(0, at - SHORTEST + 1) : at + SHORTEST] = True
        diagonal, floor = np.maximum(diagonal, 1e-9), count * LEAST_NOISE**2
        left = np.maximum(misfit[:, None] - scores * scores / diagonal, 0) + floor
        power = (count - len(fixed) - 1) / 2  # The noise's scale is integrated out.
        without = weight - power * np.log(np.maximum(misfit, 0) + floor)
        with_step = weight[:, None] - np.log1p(_USUAL_STEP**2 * diagonal) / 2 - power * np.log(left)
        top = with_step.max(axis=0)
        total = np.log(np.exp(with_step - top).sum(axis=0)) + top
        return np.where(barred, -np.inf, total - np.logaddexp.reduce(without))

    def episode(self, fixed: list[int], alone: Floats) -> list[int]:
        """A rise and its fall, which hide each other from a search for one step."""
        parts = np.split(self._values, sorted(at + 1 for at in fixed))
        sums = np.cumsum(np.concatenate([part - part.mean() for part in parts]))[:-1]
        strength = np.abs(np.subtract.outer(sums, sums)) * _episode_scale(len(self._values))
        rise = int(strength.argmax()) // len(sums)
        if alone[rise] == -np.inf or (falls := self.evidence([*fixed, rise])).max() < _EVIDENCE:
            return []
        fall = int(falls.argmax())
        rises = self.evidence([*fixed, fall])
        return [int(rises.argmax()), fall] if alone[fall] + rises.max() > 2 * _EVIDENCE else []


@lru_cache(maxsize=32)
def _models(count: int) -> tuple[Floats, Floats, Floats]:
    """For each wander: the precision of a series' differences, its diagonal, and a log weight."""
    lags = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    levels = np.array([np.eye(count) + share * rho**lags for rho, share, _ in _WANDERS])
    covariance = np.diff(np.diff(levels, axis=1), axis=2)
    weight = np.log([prior for *_, prior in _WANDERS]) - np.linalg.slogdet(covariance)[1] / 2
    precision = np.linalg.inv(covariance)
    return precision, np.diagonal(precision, axis1=1, axis2=2).copy(), weight


@lru_cache(maxsize=32)
def _episode_scale(count: int) -> Floats:
    """One over the standard deviation of a sum of residuals, between two places."""
    places = np.arange(count - 1)
    length = np.subtract.outer(places, places).T
    inside = (places >= SHORTEST - 1) & (places < count - SHORTEST)
    allowed = (length >= SHORTEST) & inside[:, None] & inside
    scale: Floats = allowed / np.sqrt(np.maximum(length * (count - length), 1))
    return scale
