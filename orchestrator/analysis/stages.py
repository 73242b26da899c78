"""What a gate measures next on one node: it screens every case, then confirms the suspects.

A glaring slowdown is confirmed at once, on a few pairs, since each of them may be costly.
docs/gate-method.md has the method, and docs/performance.md the error rates of these constants.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median

from benchfleet.orchestrator.analysis.paired import MIN_PAIRS, MIN_STEADY_PAIRS, Estimate, judge
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial, TrialKey, Verdict

SCREENING_ALPHA = 0.025  # In each tail.
MIN_CONFIRMING = 6  # Pairs.
_FALSE_ALARMS = 0.01  # For a whole gate, were every case exactly at its threshold.
_TRUSTED, _MOST_SCREENING, _MOST_CONFIRMING, _MOST_STEADY = 8, 64, 300, 24  # Pairs.
_SCREENING_LOOKS = 5  # Screening judges a case at 4, 8, 16, 32 and 64 pairs.
_SCREENING_SECONDS, _CONFIRMING_SECONDS = 12, 20  # That even a quick suite may take.
_SUSPECT_SECONDS = 4  # Noise comes in bursts, so a slow case's pairs span at least this long.
_FIRST_CALLS = 6  # Pairs that judge a first call.
# Shares of the budget, by whose end the first pairs stop, further ones, and the watching of means.
_FIRST_SHARE, _REFINING_SHARE, _WATCHING_SHARE = 0.85, 0.6, 0.75
_GLARING = math.log(3)  # Each screening pair of a glaring case is this far past its threshold.
_GLARING_PAIRS = 3  # The fewest that confirm one.
_COSTLY_SECONDS, _COSTLY_GLARING = 2, math.log(1.15)  # If a pair takes this long, less is glaring.
_COSTLY_PAIRS, _COSTLY_SHARE = 5, 0.5  # Its confirming pairs, and their share of the error rate.
_MANY, _SETTLING_SHARE = 20, 0.95  # More undecided cases than this are screened on, not confirmed.
_ROUND_SECONDS = 15  # Of those pairs, after which their order is worked out again.
_SUSPICIOUS = 1  # Standard errors past the threshold.
_USUAL_PAIRS = 8  # A case's spread in earlier gates weighs as much as so many new pairs.
_GLARING_SHARE = 0.1  # Of the error rate, for the glaring cases that are confirmed together.
_WATCHING_PAIRS, _QUIET = 2, math.log(1.06)  # A watched mean is cleared if each rose by less.
_SLOWEST_WATCHED = 0.05  # Seconds a call. A process has time for too few of a slower one.


def is_screened(trial: Trial) -> bool:
    return len(trial.screening) >= _min_screening(trial)


def is_confirmed(trial: Trial) -> bool:
    """Return whether a case has enough confirming pairs for a verdict."""
    return len(trial.confirming) >= (trial.glaring_pairs or _min_confirming(trial))


def is_quiet(watched: Trial) -> bool:
    first = watched.screening[:_WATCHING_PAIRS]
    return len(first) == _WATCHING_PAIRS and max(first) < _QUIET


def can_be_watched(timed: Trial) -> bool:
    """Return whether a case's calls are quick enough for its mean to be watched."""
    return bool(timed.base_values) and min(timed.base_values) <= _SLOWEST_WATCHED


def usual_spreads(earlier: Sequence[Trial]) -> dict[TrialKey, float]:
    """Return each case's spread in earlier gates. It guides the plan, and never a verdict."""
    variances = defaultdict(list)
    for trial in earlier:
        if len(pairs := (*trial.screening, *trial.confirming)) >= MIN_PAIRS:
            variances[trial.key].append(Estimate.of(pairs).spread ** 2)
    return {key: math.sqrt(fmean(own)) for key, own in variances.items()}


def _min_screening(trial: Trial) -> int:
    return MIN_STEADY_PAIRS if trial.metric.steady else MIN_PAIRS


def _min_confirming(trial: Trial) -> int:
    return MIN_STEADY_PAIRS if trial.metric.steady else MIN_CONFIRMING


def alpha_without_confirming(cases: int) -> float:
    """Return the error rate at which screening pairs alone may fail one of so many cases."""
    return _FALSE_ALARMS / _SCREENING_LOOKS / max(1, cases)


@dataclass(frozen=True)
class Planner:
    """Plans one node's next pairs, after so many seconds of measuring."""

    settings: GateSettings
    spent: float
    nodes: int = 1  # Of the whole gate, which share its error rate.

    @property
    def _error_rate(self) -> float:
        return _FALSE_ALARMS / (self.nodes * self.settings.shard[1])

    def advance_glaring(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return the trials that start an early confirmation, or go back to screening after one."""
        live = [trial for trial in trials if not trial.failure]
        left = self.settings.budget - self.spent
        refuted = [
            replace(
                trial,
                alpha=None,
                glaring_pairs=0,
                screening=(*trial.screening, *trial.confirming),
                confirming=(),
            )
            for trial in live
            if trial.glaring_pairs and is_confirmed(trial)
            if self._verdict(trial, trial.confirming, trial.alpha) != Verdict.REGRESSED
        ]
        busy = any(trial.glaring_pairs and not is_confirmed(trial) for trial in live)
        if busy or (left <= 0 and any(trial.glaring_pairs is not None for trial in live)):
            return refuted
        untried = (trial for trial in live if trial.screening and trial.glaring_pairs is None)
        glaring = list(filter(self._is_glaring, untried))
        chosen, seconds = list[Trial](), 0.0
        for trial in sorted(glaring, key=self._least_excess, reverse=True):
            plenty = min(int(_SUSPECT_SECONDS / trial.pair_seconds), _usual_pairs(trial))
            fewest = _GLARING_PAIRS if self._least_excess(trial) > _GLARING else _COSTLY_PAIRS
            seconds += (pairs := max(fewest, plenty)) * trial.pair_seconds
            if chosen and seconds > min(_CONFIRMING_SECONDS, left):
                break
            chosen.append(replace(trial, glaring_pairs=pairs))
        share = _COSTLY_SHARE if all(map(_is_costly, chosen)) else _GLARING_SHARE
        alpha = share * self._error_rate / max(1, len(chosen))
        return [*refuted, *(replace(trial, alpha=alpha) for trial in chosen)]

    def glaring_pairs(self, trials: Sequence[Trial]) -> dict[TrialKey, int]:
        """Return the pairs that early confirmations still need, the clearest case first.

        The gate's first one is finished even past the budget: a verdict is worth those few pairs.
        """
        begun = [trial for trial in trials if trial.glaring_pairs is not None and not trial.failure]
        left = {
            trial.key: trial.glaring_pairs - len(trial.confirming)
            for trial in sorted(begun, key=self._least_excess, reverse=True)
            if trial.glaring_pairs and not is_confirmed(trial)
        }
        if self.spent < self.settings.budget:
            return left
        return dict(list(left.items())[:1]) if len(left) == len(begun) else {}

    def screening_pairs(self, trials: Sequence[Trial]) -> dict[TrialKey, int]:
        """Return the pairs wanted of each case, the most urgent first; none once that is over."""
        live = [trial for trial in trials if not (trial.failure or trial.glaring_pairs)]
        asked = [trial for trial in live if not (trial.watched or trial.absent)]
        begun = any(trial.watched and trial.screening for trial in live)
        wanted = (not begun and self._asked_pairs(asked)) or self._watching_pairs(live)
        return wanted or self._settling_pairs(asked)

    def _settling_pairs(self, live: Sequence[Trial]) -> dict[TrialKey, int]:
        """Spend on a large suite's undecided cases what its suspects will not need.

        To confirm them all, each would get so small a share of the error rate that none is decided.
        """
        screened = list(filter(is_screened, live))
        undecided = [
            own for own in screened if self._verdict(own, own.screening) == Verdict.INCONCLUSIVE
        ]
        if len(undecided) <= _MANY:
            return {}
        slower = (own for own in screened if self._verdict(own, own.screening) == Verdict.REGRESSED)
        kept = sum(_usual_pairs(trial) * trial.pair_seconds for trial in slower)
        left = (
            _SETTLING_SHARE * self.settings.budget - self.spent - max(2 * kept, _CONFIRMING_SECONDS)
        )
        return self._cheapest_first(undecided, min(left, _ROUND_SECONDS))

    def _cheapest_first(self, trials: Sequence[Trial], seconds: float) -> dict[TrialKey, int]:
        """Double the pairs of the cases that are cheapest to decide, for so many seconds."""
        wanted = {}
        for trial in sorted(trials, key=self._seconds_to_decide):
            if (pairs := len(trial.screening)) < _MOST_SCREENING and seconds > 0:
                wanted[trial.key] = pairs
                seconds -= pairs * trial.pair_seconds
        return wanted

    def _seconds_to_decide(self, trial: Trial) -> float:
        """Estimate the cost of a verdict. A case that seems well past its threshold goes first."""
        if self._surety(trial) > _SUSPICIOUS:
            return -self._surety(trial)
        had, threshold = len(trial.screening), self._log_threshold(trial)
        gap = max(threshold - _harm(trial) * had / (had + _USUAL_PAIRS), threshold / 4, 1e-4)
        return max(had, (2.5 * _spread(trial) / gap) ** 2 - had) * trial.pair_seconds

    def _watching_pairs(self, live: Sequence[Trial]) -> dict[TrialKey, int]:
        """Return the pairs for the means of the cases whose times seem to pass, quickest first."""
        if self.spent > _FIRST_SHARE * self.settings.budget:
            return {}
        passing = {
            trial.case: min(trial.base_values)
            for trial in live
            if trial.metric.is_first and is_screened(trial) and can_be_watched(trial)
            if not self._is_clearly_slower(trial)
        }
        watched = [trial for trial in live if trial.watched and trial.case in passing]
        if self.spent > _WATCHING_SHARE * self.settings.budget:  # Finish those that were begun.
            watched = [trial for trial in watched if trial.screening]
        wanted: dict[TrialKey, int] = {}
        for trial in sorted(watched, key=lambda trial: passing[trial.case]):
            had = len(trial.screening)
            pairs = _WATCHING_PAIRS if had < _WATCHING_PAIRS or is_quiet(trial) else MIN_PAIRS
            wanted |= {trial.key: pairs - had} if pairs > had else {}
        return wanted

    def _asked_pairs(self, live: Sequence[Trial]) -> dict[TrialKey, int]:
        if first := {trial.key: pairs for trial in live if (pairs := _first_pairs(trial)) > 0}:
            return first if self.spent < _FIRST_SHARE * self.settings.budget else {}
        paired = [trial for trial in live if trial.screening]
        enough = max(_SCREENING_SECONDS, 2 * _TRUSTED * sum(trial.pair_seconds for trial in paired))
        if self.spent > min(enough, _REFINING_SHARE * self.settings.budget):
            return {}
        undecided = [
            own for own in paired if self._verdict(own, own.screening) == Verdict.INCONCLUSIVE
        ]
        if len(undecided) > _MANY:
            return self._cheapest_first(undecided, _ROUND_SECONDS)
        keys = {trial.key for trial in undecided}
        return {
            trial.key: pairs
            for trial in sorted(paired, key=self._surety, reverse=True)
            if (pairs := len(trial.screening)) < _MOST_SCREENING
            if trial.key in keys or not self._is_trusted(trial)
        }

    def _is_trusted(self, trial: Trial) -> bool:
        """Return whether a verdict of screening can stand. A few pairs may agree by luck."""
        known = trial.usual_spread is not None and _spread(trial) < self._log_threshold(trial) / 2
        clear = _is_costly(trial) and self._is_clearly_slower(trial)
        return len(trial.screening) >= _TRUSTED or trial.metric.steady or known or clear

    def confirming_pairs(self, trials: Sequence[Trial]) -> tuple[dict[TrialKey, int], float]:
        """Return each suspect's number of new pairs, worst first, and each one's error rate.

        Both are fixed before any of those pairs is run, so the screening cannot bias the verdict.
        """
        live = (trial for trial in trials if not (trial.failure or trial.glaring_pairs))
        paired = [
            trial
            for trial in filter(is_screened, live)
            if not trial.watched or self._looks_slow(trial)
        ]
        suspects = [
            trial
            for trial in sorted(paired, key=self._surety, reverse=True)
            if self._verdict(trial, trial.screening) != Verdict.UNCHANGED
            or -_harm(trial) > trial.threshold(self.settings)
        ]
        if len(suspects) > _MANY:  # Those that are merely noisy would thin out the error rate.
            suspects = [
                own
                for at, own in enumerate(suspects)
                if at < _MANY or self._surety(own) > _SUSPICIOUS
            ]
        left, chosen = self.settings.budget - self.spent, dict[TrialKey, int]()
        needed = {trial.key: self._pairs_needed(trial, len(suspects)) for trial in suspects}

        def grant(trial: Trial, at_least: int, seconds: float) -> float:
            """Raise a case's pairs as far as those seconds allow, and return what that costs."""
            had = chosen.get(trial.key, 0)
            pairs = min(max(needed[trial.key], at_least), _MOST_CONFIRMING)
            pairs = min(pairs, had + int(seconds / trial.pair_seconds))
            if pairs >= max(had, _min_confirming(trial)):
                chosen[trial.key] = pairs
            return (chosen.get(trial.key, 0) - had) * trial.pair_seconds

        slow = [trial for trial in suspects if self._surety(trial) > _SUSPICIOUS]
        for trial in slow:  # First each gets what it needs, so that no clear one goes without.
            left -= grant(trial, _min_confirming(trial), left)
        for trial in slow:
            plenty = int(_SUSPECT_SECONDS / trial.pair_seconds)
            # On three pairs, Student's interval is seven standard errors wide on each side.
            plenty = min(plenty, _TRUSTED) if trial.metric.steady else plenty
            left -= grant(trial, max(plenty, _usual_pairs(trial)), left)
        # A case that only looks noisy, or faster, is not worth the whole budget.
        spare = min(left, max(_CONFIRMING_SECONDS, self.spent))
        for trial in suspects[len(slow) :]:
            plenty = int(_SUSPECT_SECONDS / trial.pair_seconds) * self._looks_slow(trial)
            spare -= grant(
                trial, max(0 if trial.metric.steady else plenty, _usual_pairs(trial)), spare
            )
        return chosen, self._error_rate / max(1, len(chosen))

    def _pairs_needed(self, trial: Trial, suspects: int) -> int:
        threshold, estimate = self._log_threshold(trial), Estimate.of(trial.screening)
        gap = abs(abs(_harm(trial)) - threshold) - estimate.error
        # No number of pairs settles a case right at its threshold, so none is planned for that.
        alpha = self._error_rate / suspects
        if trial.metric.steady:
            return estimate.steady_pairs_needed(max(gap, 0.1 * threshold), alpha, _MOST_STEADY)
        return estimate.pairs_needed(max(gap, 0.75 * threshold, 0.005), alpha)

    def _verdict(self, trial: Trial, pairs: Sequence[float], alpha: float | None = None) -> Verdict:
        low, high = Estimate.of(pairs).interval(alpha or SCREENING_ALPHA)
        return judge(low, high, trial.metric, trial.threshold(self.settings))

    def _log_threshold(self, trial: Trial) -> float:
        return math.log1p(trial.threshold(self.settings))

    def _least_excess(self, trial: Trial) -> float:
        """Return how far past the threshold a case's mildest screening pair lies."""
        mildest = min(map(trial.metric.harm, trial.screening))
        return mildest - self._log_threshold(trial)

    def _is_glaring(self, trial: Trial) -> bool:
        """A costly case goes by its median pair, since it cannot afford to wait for more."""
        harm = trial.metric.harm(median(trial.screening))
        costly = _is_costly(trial) and harm - self._log_threshold(trial) > _COSTLY_GLARING
        return costly or self._least_excess(trial) > _GLARING

    def _is_clearly_slower(self, trial: Trial) -> bool:
        least = Estimate.of(trial.screening).interval(SCREENING_ALPHA)[0]
        return least > 2 * trial.threshold(self.settings)

    def _looks_slow(self, trial: Trial) -> bool:
        return _harm(trial) + Estimate.of(trial.screening).error > self._log_threshold(trial)

    def _surety(self, trial: Trial) -> float:
        """Return by how many standard errors a case seems to lie past its threshold."""
        beyond = _harm(trial) - self._log_threshold(trial)
        return beyond / max(Estimate.of(trial.screening).error, 1e-3)


def _first_pairs(trial: Trial) -> int:
    """Return how many pairs a case lacks before anything can be said of it."""
    if not trial.head:
        return 0
    if not trial.base:  # A new case runs once, to show that it works.
        return 1 - len(trial.head_values)
    first_calls = _FIRST_CALLS - len(trial.first_calls) if trial.alone else 0
    return max(_min_screening(trial) - len(trial.screening), first_calls)


def _usual_pairs(trial: Trial) -> int:
    if trial.metric.steady:
        return MIN_STEADY_PAIRS
    return MIN_CONFIRMING if _is_costly(trial) else 2 * MIN_CONFIRMING


def _is_costly(trial: Trial) -> bool:
    return trial.pair_seconds > _COSTLY_SECONDS


def _spread(trial: Trial) -> float:
    """Return the spread of a case's pairs, from this gate and from earlier ones."""
    own = Estimate.of(trial.screening)
    if trial.usual_spread is None:
        return own.spread
    squares = own.pairs * own.spread**2 + _USUAL_PAIRS * trial.usual_spread**2
    return math.sqrt(squares / (own.pairs + _USUAL_PAIRS))


def _harm(trial: Trial) -> float:
    return trial.metric.harm(Estimate.of(trial.screening).centre)
