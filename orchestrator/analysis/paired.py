"""Statistics of process pairs. A pair gives one number: the logarithm of head ÷ base."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import scipy  # It loads scipy.special on first use, which a client never comes to.

from benchfleet.agent.measure.messages import Reading
from benchfleet.agent.metrics import Metric
from benchfleet.orchestrator.model.verdicts import Verdict

MIN_PAIRS = 4  # With fewer, an interval is too wide to clear a case.
MIN_STEADY_PAIRS = 3  # Of a metric that barely differs between processes.
_TRIM = 0.3  # From each end: on a shared machine, about half the pairs are disturbed.
_POWER = 0.95  # The chance that the planned pairs settle a suspect.


def change_of(log_ratio: float) -> float:
    """Return new ÷ old − 1, short of the largest float."""
    return math.expm1(min(log_ratio, 700))


def log_ratio_of(change: float) -> float:
    """Return log(new ÷ old), which stays finite where the new value is zero."""
    return math.log1p(max(change, -1 + 1e-12))


def judge(low: float, high: float, metric: Metric, threshold: float) -> Verdict:
    """Return the verdict that an interval of changes gives."""
    least_harm, most_harm = metric.harms(low, high)
    if least_harm > threshold:
        return Verdict.REGRESSED
    if most_harm < -threshold:
        return Verdict.IMPROVED
    return Verdict.UNCHANGED if most_harm <= threshold else Verdict.INCONCLUSIVE


def pair_ratio(base: Reading, head: Reading) -> float | None:
    """Return log(head ÷ base) for one process pair, or None if a value is not positive.

    Neighbouring turns met the same machine, so they are compared first, on equally many samples.
    """
    metric, ratios = base.metric, []
    if not metric.is_first:  # It is a summary of the whole process.
        old, new = (max(side.value, metric.floor) for side in (base, head))
        return 0 if old == new else math.log(new / old) if min(old, new) > 0 else None
    for turns in zip(base.turns, head.turns, strict=True):
        old, new = (metric.summarise(turn[: min(map(len, turns))]) for turn in turns)
        if min(old, new) <= 0:
            return None
        ratios.append(math.log(new) - math.log(old))
    return median(ratios)


def _trimmed(count: int) -> int:
    """Return how many pairs to drop from each end. A few pairs cannot spare as large a share."""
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
        count, cut = len(ratios), _trimmed(len(ratios))
        kept = sorted(ratios)[cut : count - cut]
        winsorized = [min(max(ratio, kept[0]), kept[-1]) for ratio in ratios]
        mean = fmean(winsorized)
        squares = sum((ratio - mean) ** 2 for ratio in winsorized)
        return cls(fmean(kept), math.sqrt(squares / (len(kept) * (len(kept) - 1))), count)

    @property
    def spread(self) -> float:
        """The standard deviation of one pair, as far as it bears on the trimmed mean."""
        return self.error * math.sqrt(self.pairs)

    def margin(self, alpha: float) -> float:
        """Return the half-width of the confidence interval, with `alpha` in each tail."""
        freedom = self.pairs - 2 * _trimmed(self.pairs) - 1
        return float(scipy.special.stdtrit(freedom, 1 - alpha)) * self.error

    def interval(self, alpha: float) -> tuple[float, float]:
        """Return the confidence interval of head ÷ base − 1."""
        margin = self.margin(alpha)
        return change_of(self.centre - margin), change_of(self.centre + margin)

    def pairs_needed(self, distance: float, alpha: float) -> int:
        """Return how many new pairs would tell the true mean from a value that far from it."""
        spread = self.spread * (1 + 2 / math.sqrt(self.pairs))
        normal = float(scipy.special.ndtri(1 - alpha))
        # The second term is what Student's distribution asks beyond the normal one.
        return math.ceil(
            ((normal + float(scipy.special.ndtri(_POWER))) * spread / distance) ** 2 + normal**2
        )

    def steady_pairs_needed(self, distance: float, alpha: float, most: int) -> int:
        """Return the fewest pairs with a margin under a distance, at thrice the spread so far."""
        spread = 3 * self.spread
        counts = range(MIN_STEADY_PAIRS, most)
        trials = (Estimate(0, spread / math.sqrt(count), count) for count in counts)
        return next((own.pairs for own in trials if own.margin(alpha) < distance), most)
