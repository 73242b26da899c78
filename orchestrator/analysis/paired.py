"""Statistics of process pairs. A pair gives one number: the logarithm of head ÷ base."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from scipy.special import ndtri, stdtrit

LEAST_PAIRS = 4
_TRIM = 0.3  # From each end: on a shared machine, about half the pairs are disturbed.
_POWER = 0.95


def pair_ratio(base: Sequence[Sequence[float]], head: Sequence[Sequence[float]]) -> float | None:
    """From each side's turns. None where a value is not above zero.

    Neighbouring turns met the same machine, so they are compared first. Interference only adds
    time, so a turn counts by its least sample, out of equally many on each side.
    """
    ratios = []
    for old, new in zip(base, head, strict=True):
        count = min(len(old), len(new))
        least = min(old[:count]), min(new[:count])
        if min(least) <= 0:
            return None
        ratios.append(math.log(least[1]) - math.log(least[0]))
    return median(ratios)


def _cut(count: int) -> int:
    """A few pairs cannot spare as large a share."""
    return int(_TRIM * (count - 3))


@dataclass(frozen=True)
class Estimate:
    """A trimmed mean, with Tukey and McLaughlin's standard error."""

    centre: float
    error: float
    pairs: int

    @classmethod
    def of(cls, ratios: Sequence[float]) -> "Estimate":
        """Estimate the mean log ratio from at least three pairs."""
        count, cut = len(ratios), _cut(len(ratios))
        kept = sorted(ratios)[cut : count - cut]
        pulled_in = [*[kept[0]] * cut, *kept, *[kept[-1]] * cut]
        mean = fmean(pulled_in)
        squares = sum((one - mean) ** 2 for one in pulled_in)
        return cls(fmean(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), count)

    def reach(self, alpha: float) -> float:
        """The truth lies further than this above the centre with that chance; and so below."""
        freedom = self.pairs - 2 * _cut(self.pairs) - 1
        return float(stdtrit(freedom, 1 - alpha)) * self.error

    def interval(self, alpha: float) -> tuple[float, float]:
        """Of head ÷ base − 1."""
        low, high = (self.centre + sign * self.reach(alpha) for sign in (-1, 1))
        return math.expm1(min(low, 700)), math.expm1(min(high, 700))

    def pairs_needed(self, distance: float, alpha: float) -> int:
        """For new pairs to tell the truth from a value at that distance from it."""
        spread = self.error * math.sqrt(self.pairs) * (1 + 2 / math.sqrt(self.pairs))
        normal = float(ndtri(1 - alpha))
        # The second term is what Student's distribution asks beyond the normal one.
        return math.ceil(((normal + float(ndtri(_POWER))) * spread / distance) ** 2 + normal**2)
