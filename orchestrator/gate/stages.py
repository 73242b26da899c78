"""What a gate measures next on one node: it screens every case, then confirms the suspects."""

import math
from collections.abc import Sequence

from benchfleet.orchestrator.analysis.intervals import Verdict, judge
from benchfleet.orchestrator.analysis.paired import LEAST_PAIRS, Estimate
from benchfleet.orchestrator.records import GateTerms, Trial

SCREENING_ALPHA = 0.025
LEAST_CONFIRMING = 6
_FALSE_ALARMS = 0.01  # For a whole gate, were every case exactly at its threshold.
_TRUSTED, _MOST_SCREENING, _MOST_CONFIRMING = 8, 64, 300  # Pairs.
_SCREENING_SECONDS, _CONFIRMING_SECONDS = 12, 20  # That even a quick suite may take.
_SUSPECT_SECONDS = 4
# Shares of the budget, by whose end the first pairs stop, and all screening stops.
_FIRST_SHARE, _SCREENING_SHARE = 0.85, 0.6


def screening_pairs(trials: Sequence[Trial], terms: GateTerms, spent: float) -> dict[str, int]:
    """The pairs wanted of each case, the most urgent first. Empty once screening is over."""
    live = [it for it in trials if not it.trouble]
    first = {it.case: LEAST_PAIRS - len(it.screening) for it in live if it.base and it.head}
    first |= {it.case: 1 - len(it.head_values) for it in live if not it.base}  # Does it work?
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
    paired = [it for it in trials if not it.trouble and len(it.screening) >= LEAST_PAIRS]
    suspects = [
        it
        for it in _worst_first(paired, terms)
        if screened(it, terms) != Verdict.UNCHANGED or -_harm(it) > terms.threshold_of(it.case)
    ]
    whole = _FALSE_ALARMS / (nodes * terms.shard[1])
    left, chosen = terms.budget - spent, dict[str, int]()
    # A case that only looks noisy is not worth the whole budget; one that looks slow is.
    spare = max(_CONFIRMING_SECONDS, spent)
    for trial in suspects:
        threshold, cost = math.log1p(terms.threshold_of(trial.case)), trial.pair_seconds
        estimate = Estimate.of(trial.screening)
        gap = abs(abs(_harm(trial)) - threshold) - estimate.error
        needed = estimate.pairs_needed(max(gap, 0.75 * threshold, 0.005), whole / len(suspects))
        slow = _harm(trial) + estimate.error > threshold
        # Noise comes in bursts, so a few calm pairs promise little: take many if they are cheap.
        plenty = int(_SUSPECT_SECONDS / max(cost, 1e-6)) if slow else 0
        pairs = min(max(needed, plenty, 2 * LEAST_CONFIRMING), _MOST_CONFIRMING)
        pairs = min(pairs, int((left if slow else min(left, spare)) / max(cost, 1e-6)))
        if pairs >= LEAST_CONFIRMING:
            chosen[trial.case] = pairs
            left, spare = left - pairs * cost, spare - pairs * cost
    return chosen, whole / max(1, len(chosen))


def _harm(trial: Trial) -> float:
    return Estimate.of(trial.screening).centre * (1 if trial.better == "lower" else -1)


def _worst_first(trials: Sequence[Trial], terms: GateTerms) -> list[Trial]:
    def surety(trial: Trial) -> float:
        beyond = _harm(trial) - math.log1p(terms.threshold_of(trial.case))
        return beyond / max(Estimate.of(trial.screening).error, 1e-3)

    return sorted(trials, key=surety, reverse=True)
