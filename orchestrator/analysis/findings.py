"""From the pairs of one reading to a verdict with its figures."""

import math
from collections.abc import Sequence
from dataclasses import replace

from benchfleet.orchestrator.analysis.paired import change_of, judge
from benchfleet.orchestrator.analysis.sequential import FALSE_CLEARS, Evidence
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict

UNCONFIRMED = "there were too few pairs to confirm it"


def tested(case: CaseVerdict, ratios: Sequence[float], error: float) -> CaseVerdict:
    """Return a case with the verdict of these log ratios. `error` is its share of false failures.

    A change that the interval shows, but not yet at that error rate, is `unmeasured` if it is for
    the worse.
    """
    evidence, threshold = Evidence.of(ratios), case.threshold or 0
    case = with_figures(case, ratios)

    def verdict_at(chance: float) -> Verdict:
        low, high = map(_change, evidence.interval(chance))
        return judge(low, high, case.metric, threshold)

    verdict = verdict_at(FALSE_CLEARS)
    if verdict == Verdict.REGRESSED and verdict_at(error) != verdict:
        return replace(
            case, verdict=Verdict.UNMEASURED, reason=f"it looks worse, and {UNCONFIRMED}"
        )
    if verdict == Verdict.IMPROVED and verdict_at(error) != verdict:
        return replace(case, verdict=verdict, reason=UNCONFIRMED)
    if verdict != Verdict.INCONCLUSIVE:
        return replace(case, verdict=verdict, reason=None)
    if case.low is None or case.high is None:
        reason = f"the budget ran out after {len(ratios)} pairs, which are too few"
        return replace(case, verdict=Verdict.UNMEASURED, reason=reason)
    least, most = case.metric.harms(case.low, case.high)
    reason = f"{len(ratios)} pairs show only that it is no more than {most:.1%} worse"
    if least > 0:
        reason = f"worse, but too near the threshold of {threshold:.1%} to tell on which side"
    return replace(case, verdict=verdict, reason=reason)


def with_figures(case: CaseVerdict, ratios: Sequence[float]) -> CaseVerdict:
    """Return a case with the change that these log ratios show, and its interval."""
    evidence = Evidence.of(ratios)
    low, high = evidence.interval(FALSE_CLEARS)
    case = replace(case, change=change_of(evidence.estimate), pairs=len(ratios))
    if math.isinf(low) or math.isinf(high):
        return replace(case, low=None, high=None, confidence=None)
    low, high = min(low, evidence.estimate), max(high, evidence.estimate)
    return replace(case, low=change_of(low), high=change_of(high), confidence=1 - 2 * FALSE_CLEARS)


def _change(log_ratio: float) -> float:
    """Return a bound as a change. No threshold lies beyond one that is infinite."""
    return log_ratio if math.isinf(log_ratio) else change_of(log_ratio)
