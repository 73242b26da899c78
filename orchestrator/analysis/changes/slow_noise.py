"""Proposes the steps that a series' own slow noise does not explain.

The noise is taken as white plus one of several slow processes, each weighed by how well it fits.
A step has to make the series much more probable over all of those, so a series with slow noise
needs a sharper step than one without.
"""

from functools import lru_cache

import numpy as np

from benchfleet.orchestrator.analysis.changes.scale import LEAST_NOISE, SHORTEST, Floats, winsorized

_EVIDENCE = 4.5  # The log Bayes factor that a step needs at one place: about a hundred to one.
_PRIOR_STEP = 4.0  # The scale of the prior on a step's size, in standard deviations.
# Each slow process: its lag-1 correlation, its variance over the white noise's, and its prior.
_NOISE_MODELS = (
    (0.0, 0.0, 4),
    *((0.5, share, 1) for share in (0.3, 1.0, 4.0)),
    *((0.85, share, 1) for share in (0.15, 0.5, 2.0)),
    *((0.98, share, 0.5) for share in (1.0, 5.0)),
)


def propose_steps(values: Floats) -> list[int]:
    """Return the index of the first point after each step, in time quadratic in the length."""
    fit, chosen = _Fit(winsorized(values)), list[int]()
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
        del chosen[0]
        if (evidence := fit.evidence(chosen)).max() > _EVIDENCE:
            chosen.append(int(evidence.argmax()))
    return sorted(index + 1 for index in chosen)


class _Fit:
    """A fit works on a series' differences, where a step is one free term: a rank-one update."""

    def __init__(self, values: Floats) -> None:
        self._values, differences = values, np.diff(values)
        self._precision, self._diagonal, self._weight = _models(len(values))
        self._scores = self._precision @ differences
        self._misfit = self._scores @ differences

    def evidence(self, fixed: list[int]) -> Floats:
        """Return the log Bayes factor for one more step, at each difference."""
        scores, diagonal, misfit, weight = self._scores, self._diagonal, self._misfit, self._weight
        count, rows = len(self._values) - 1, list[Floats]()
        excluded = np.zeros(count, bool)
        excluded[: SHORTEST - 1] = excluded[1 - SHORTEST :] = True
        for index in fixed:
            root = np.sqrt(diagonal[:, index, None])
            explained = sum(earlier[:, index, None] * earlier for earlier in rows)
            row = (self._precision[:, index] - explained) / root
            fitted = scores[:, index, None] / root
            weight = weight - np.log1p(_PRIOR_STEP**2 * diagonal[:, index]) / 2
            scores, diagonal = scores - fitted * row, diagonal - row * row
            misfit = misfit - fitted[:, 0] ** 2
            rows.append(row)
            excluded[max(0, index - SHORTEST + 1) : index + SHORTEST] = True
        diagonal, floor = np.maximum(diagonal, 1e-9), count * LEAST_NOISE**2
        left = np.maximum(misfit[:, None] - scores * scores / diagonal, 0) + floor
        power = (count - len(fixed) - 1) / 2  # The noise's scale is integrated out.
        without = weight - power * np.log(np.maximum(misfit, 0) + floor)
        with_step = weight[:, None] - np.log1p(_PRIOR_STEP**2 * diagonal) / 2 - power * np.log(left)
        top = with_step.max(axis=0)
        total = np.log(np.exp(with_step - top).sum(axis=0)) + top
        return np.where(excluded, -np.inf, total - np.logaddexp.reduce(without))

    def episode(self, fixed: list[int], alone: Floats) -> list[int]:
        """Find a rise and its fall, which hide each other from a search for one step."""
        parts = np.split(self._values, sorted(index + 1 for index in fixed))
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
    """Return each noise model's precision of the differences, its diagonal, and a log weight."""
    lags = np.abs(np.subtract.outer(np.arange(count), np.arange(count)))
    levels = np.array([np.eye(count) + share * rho**lags for rho, share, _ in _NOISE_MODELS])
    covariance = np.diff(np.diff(levels, axis=1), axis=2)
    weight = np.log([prior for *_, prior in _NOISE_MODELS]) - np.linalg.slogdet(covariance)[1] / 2
    precision = np.linalg.inv(covariance)
    return precision, np.diagonal(precision, axis1=1, axis2=2).copy(), weight


@lru_cache(maxsize=32)
def _episode_scale(count: int) -> Floats:
    """Return 1 ÷ the standard deviation of the sum of residuals between each two indexes."""
    places = np.arange(count - 1)
    length = np.subtract.outer(places, places).T
    inside = (places >= SHORTEST - 1) & (places < count - SHORTEST)
    allowed = (length >= SHORTEST) & inside[:, None] & inside
    scale: Floats = allowed / np.sqrt(np.maximum(length * (count - length), 1))
    return scale
