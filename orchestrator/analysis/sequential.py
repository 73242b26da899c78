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

# The wealth is split among bettors, each with a share and the part of it that it stakes each time.
# Bold ones decide a clear case soon, and timid ones decide a noisy case in the end.
_ON_BOTH = ((0.3, 1.0), (0.15, 0.7))  # They win fourfold if both replicates are past the threshold.
_ON_MEAN = ((0.15, 0.85), (0.15, 0.6), (0.15, 0.35), (0.07, 0.18), (0.03, 0.06))  # Twofold.


@lru_cache(maxsize=1 << 16)
def wealth(bets: int, means_past: int, both_past: int) -> float:
    """Return the wealth after so many twos, by how many had their mean, and both, past it."""

    def grown(stake: float, odds: int, wins: int) -> float:
        if stake == 1 and wins < bets:
            return 0
        lost = (bets - wins) * math.log1p(-stake) if wins < bets else 0
        return math.exp(min(wins * math.log1p(stake * (odds - 1)) + lost, 700))

    on_both = sum(share * grown(stake, 4, both_past) for share, stake in _ON_BOTH)
    return on_both + sum(share * grown(stake, 2, means_past) for share, stake in _ON_MEAN)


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
