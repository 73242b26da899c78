"""The one sequential test. It stays valid however often it is looked at.

It bets, again and again, that the next two replicates will lie past a threshold. If the true
change is not past it, no bet is in its favour, so its wealth of 1 ever grows to W with a chance of
at most 1 ÷ W. docs/gate-method.md has the proof.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median

FALSE_FAILURES = 0.01  # For a whole gate, were every case exactly at its threshold.
FALSE_CLEARS = 0.05  # For one case that lies just past its threshold.
FEWEST_REPLICATES = 6  # No fewer can clear a case.

# Two replicates have three outcomes: both are past the threshold, only their mean is, or the mean
# is not. These are the chances of each for a case that lies right at its threshold.
_CHANCES = (0.25, 0.25, 0.5)
# Each bettor has a share of the wealth, and spreads it over the outcomes in its own way. That
# affects how soon a case is decided, and never the error rates.
_BETTORS = (
    (0.18, (0.997, 0.0029, 0.0001)),  # Bold ones decide a clear case soon.
    (0.22, (0.87, 0.11, 0.02)),
    (0.22, (0.65, 0.24, 0.11)),
    (0.12, (0.48, 0.48, 0.04)),  # One side may gain by going first, so that only the mean is past.
    (0.14, (0.38, 0.38, 0.24)),
    (0.08, (0.32, 0.32, 0.36)),
    (0.03, (0.28, 0.28, 0.44)),  # Timid ones decide a noisy case in the end.
    (0.01, (0.26, 0.26, 0.48)),
)


@lru_cache(maxsize=1 << 16)
def wealth(bets: int, means_past: int, both_past: int) -> float:
    """Return the wealth after so many twos, by how many had their mean, and both, past it."""
    counts = both_past, means_past - both_past, bets - means_past

    def growth(stakes: Sequence[float]) -> float:
        outcomes = zip(counts, stakes, _CHANCES, strict=True)
        log = sum(count * math.log(stake / chance) for count, stake, chance in outcomes)
        return math.exp(min(log, 700))

    return sum(share * growth(stakes) for share, stakes in _BETTORS)


@dataclass(frozen=True)
class Evidence:
    """Log ratios, in twos of which the second replicate had the opposite order."""

    twos: Sequence[tuple[float, float]]

    @classmethod
    def of(cls, ratios: Sequence[float]) -> "Evidence":
        return cls(list(zip(ratios[::2], ratios[1::2], strict=False)))

    @property
    def estimate(self) -> float:
        return median((first + second) / 2 for first, second in self.twos)

    def interval(self, error: float) -> tuple[float, float]:
        """Return the log ratios that cannot be ruled out, with this chance of error at each end."""
        mirrored = Evidence([(-first, -second) for first, second in self.twos])
        return self._lower_bound(error), -mirrored._lower_bound(error)

    def _lower_bound(self, error: float) -> float:
        """Return the least threshold against which the bets have not won enough."""
        means = sorted((first + second) / 2 for first, second in self.twos)
        lessers, bets = sorted(map(min, self.twos)), len(self.twos)

        def falls_short(bound: float) -> bool:
            past = (bets - bisect_left(values, bound) for values in (means, lessers))
            return wealth(bets, *past) * error < 1

        bounds = sorted([*means, *lessers])
        ruled_out = bisect_left(bounds, True, key=falls_short)
        return bounds[ruled_out - 1] if ruled_out else -math.inf
