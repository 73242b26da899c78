"""What a gate measures next on one node: it screens every case, then confirms the suspects.

A glaring slowdown is confirmed at once, on a few pairs, since each of them may be costly.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from benchfleet.orchestrator.analysis.intervals import Verdict, judge
from benchfleet.orchestrator.analysis.paired import LEAST_PAIRS, Estimate
from benchfleet.orchestrator.records import GateTerms, Trial

SCREENING_ALPHA = 0.025
LEAST_CONFIRMING = 6
_FALSE_ALARMS = 0.01  # For a whole gate, were every case exactly at its threshold.
_TRUSTED, _MOST_SCREENING, _MOST_CONFIRMING = 8, 64, 300  # Pairs.
_SCREENING_SECONDS, _CONFIRMING_SECONDS = 12, 20  # That even a quick suite may take.
_SUSPECT_SECONDS = 4
_FIRST_CALLS = 6  # Pairs that judge a first call.
# Shares of the budget, by whose end the first pairs stop, and all screening stops.
_FIRST_SHARE, _SCREENING_SHARE = 0.85, 0.6
_GLARING = math.log(3)  # Each screening pair of a glaring case is this far past its threshold.
_GLARING_PAIRS = 3  # The fewest that confirm one.
_GLARING_SHARE = 0.1  # Of the error rate, for the glaring cases that are confirmed together.
_SCREENING_LOOKS = 5  # Screening judges a case at 4, 8, 16, 32 and 64 pairs.


def is_confirmed(trial: Trial) -> bool:
    """Return whether a case has enough confirming pairs for a verdict."""
    return len(trial.confirming) >= (trial.glaring_pairs or LEAST_CONFIRMING)


def alpha_without_confirming(cases: int) -> float:
    """Return the error rate at which screening pairs alone may fail one of so many cases."""
    return _FALSE_ALARMS / _SCREENING_LOOKS / max(1, cases)


def advance_glaring(
    trials: Sequence[Trial], terms: GateTerms, nodes: int, spent: float
) -> list[Trial]:
    """Return the trials that start an early confirmation, or go back to screening after one."""
    live = [trial for trial in trials if not trial.trouble]
    refuted = [
        replace(trial, alpha=None, glaring_pairs=0, confirming=())
        for trial in live
        if trial.glaring_pairs and is_confirmed(trial) and not _regressed(trial, terms)
    ]
    busy = any(trial.glaring_pairs and not is_confirmed(trial) for trial in live)
    if busy or (spent >= terms.budget and any(trial.glaring_pairs is not None for trial in live)):
        return refuted
    untried = (trial for trial in live if trial.screening and trial.glaring_pairs is None)
    glaring = [trial for trial in untried if _least_excess(trial, terms) > _GLARING]
    chosen, seconds = list[Trial](), 0.0
    for trial in sorted(glaring, key=lambda trial: -_least_excess(trial, terms)):
        cost = max(trial.pair_seconds, 1e-6)
        pairs = max(_GLARING_PAIRS, min(int(_SUSPECT_SECONDS / cost), 2 * LEAST_CONFIRMING))
        seconds += pairs * cost
        if chosen and seconds > min(_CONFIRMING_SECONDS, terms.budget - spent):
            break
        chosen.append(replace(trial, glaring_pairs=pairs))
    alpha = _GLARING_SHARE * _FALSE_ALARMS / (nodes * terms.shard[1] * max(1, len(chosen)))
    return [*refuted, *(replace(trial, alpha=alpha) for trial in chosen)]


def glaring_pairs(trials: Sequence[Trial], terms: GateTerms, spent: float) -> dict[str, int]:
    """Return the pairs that early confirmations still need, the clearest case first.

    The gate's first one is finished even past the budget: a verdict is worth those few pairs.
    """
    begun = [trial for trial in trials if trial.glaring_pairs is not None and not trial.trouble]
    left = {
        trial.case: trial.glaring_pairs - len(trial.confirming)
        for trial in sorted(begun, key=lambda trial: -_least_excess(trial, terms))
        if trial.glaring_pairs and not is_confirmed(trial)
    }
    if spent < terms.budget:
        return left
    return dict(list(left.items())[:1]) if len(left) == len(begun) else {}


def _least_excess(trial: Trial, terms: GateTerms) -> float:
    """Return how far past the threshold a case's mildest screening pair lies, as a logarithm."""
    mildest = min(trial.screening) if trial.better == "lower" else -max(trial.screening)
    return mildest - math.log1p(terms.threshold_of(trial.case))


def _regressed(trial: Trial, terms: GateTerms) -> bool:
    low, high = Estimate.of(trial.confirming).interval(trial.alpha or SCREENING_ALPHA)
    return judge(low, high, trial.better, terms.threshold_of(trial.case)) == Verdict.REGRESSED


def screening_pairs(trials: Sequence[Trial], terms: GateTerms, spent: float) -> dict[str, int]:
    """The pairs wanted of each case, the most urgent first. Empty once screening is over."""
    live = [it for it in trials if not (it.trouble or it.glaring_pairs)]
    first = {it.case: LEAST_PAIRS - len(it.screening) for it in live if it.base and it.head}
    first |= {it.case: 1 - len(it.head_values) for it in live if not it.base}  # Does it work?
    for trial in live:  # One that has its processes to itself needs new first calls.
        if trial.alone and (lacking := _FIRST_CALLS - len(trial.first_calls)) > 0:
            first[trial.case] = max(first[trial.case], lacking)
    if due := {case: pairs for case, pairs in first.items() if pairs > 0}:
        return due if spent < _FIRST_SHARE * terms.budget else {}
    paired = [it for it in live if it.screening]
    enough = max(_SCREENING_SECONDS, 2 * _TRUSTED * sum(it.pair_seconds for it in paired))
    if spent > min(enough, _SCREENING_SHARE * terms.budget):
        return {}
    unsure = [
        it
        for it in _worst_first(paired, terms)
        if len(it.screening) < _TRUSTED or screened(it, terms) == Verdict.INCONCLUSIVE
        if len(it.screening) < _MOST_SCREENING
    ]
    return {it.case: len(it.screening) for it in unsure}


def screened(trial: Trial, terms: GateTerms) -> Verdict:
    """What the screening suggests."""
    low, high = Estimate.of(trial.screening).interval(SCREENING_ALPHA)
    return judge(low, high, trial.better, terms.threshold_of(trial.case))


def confirming_pairs(
    trials: Sequence[Trial], terms: GateTerms, nodes: int, spent: float
) -> tuple[dict[str, int], float]:
    """The suspects, worst first, each with its number of new pairs; and each one's error rate.

    Both are fixed before any of those pairs is run, so the screening cannot bias the verdict.
    """
    live = [it for it in trials if not (it.trouble or it.glaring_pairs)]
    paired = [it for it in live if len(it.screening) >= LEAST_PAIRS]
    suspects = [
        it
        for it in _worst_first(paired, terms)
        if screened(it, terms) != Verdict.UNCHANGED or -_harm(it) > terms.threshold_of(it.case)
    ]
    whole = _FALSE_ALARMS / (nodes * terms.shard[1])
    left, chosen, wished = terms.budget - spent, dict[str, int](), dict[str, int]()
    slow = [trial for trial in suspects if _looks_slow(trial, terms)]

    def grant(trial: Trial, pairs: int, seconds: float) -> float:
        """Raise a case's pairs as far as those seconds allow, and return what that costs."""
        had, cost = chosen.get(trial.case, 0), max(trial.pair_seconds, 1e-6)
        if (granted := min(pairs, had + int(seconds / cost))) < max(had, LEAST_CONFIRMING):
            return 0
        chosen[trial.case] = granted
        return (granted - had) * cost

    for trial in suspects:
        threshold, estimate = (
            math.log1p(terms.threshold_of(trial.case)),
            Estimate.of(trial.screening),
        )
        gap = abs(abs(_harm(trial)) - threshold) - estimate.error
        needed = estimate.pairs_needed(max(gap, 0.75 * threshold, 0.005), whole / len(suspects))
        wished[trial.case] = min(max(needed, LEAST_CONFIRMING), _MOST_CONFIRMING)
    for trial in slow:  # First each gets what it needs, so that no clear one goes without.
        left -= grant(trial, wished[trial.case], left)
    for trial in slow:
        # Noise comes in bursts, so a few calm pairs promise little: take many if they are cheap.
        plenty = min(int(_SUSPECT_SECONDS / max(trial.pair_seconds, 1e-6)), _MOST_CONFIRMING)
        left -= grant(trial, max(wished[trial.case], plenty, 2 * LEAST_CONFIRMING), left)
    # A case that only looks noisy, or faster, is not worth the whole budget.
    spare = min(left, max(_CONFIRMING_SECONDS, spent))
    for trial in suspects:
        if not _looks_slow(trial, terms):
            spare -= grant(trial, max(wished[trial.case], 2 * LEAST_CONFIRMING), spare)
    return chosen, whole / max(1, len(chosen))


def _looks_slow(trial: Trial, terms: GateTerms) -> bool:
    threshold = math.log1p(terms.threshold_of(trial.case))
    return _harm(trial) + Estimate.of(trial.screening).error > threshold


def _harm(trial: Trial) -> float:
    return Estimate.of(trial.screening).centre * (1 if trial.better == "lower" else -1)


def _worst_first(trials: Sequence[Trial], terms: GateTerms) -> list[Trial]:
    def surety(trial: Trial) -> float:
        beyond = _harm(trial) - math.log1p(terms.threshold_of(trial.case))
        return beyond / max(Estimate.of(trial.screening).error, 1e-3)

    return sorted(trials, key=surety, reverse=True)
