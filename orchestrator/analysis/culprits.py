"""Finds every commit of a range that made a case worse. It measures through a function."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from benchfleet.orchestrator.analysis.paired import log_ratio_of
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict

# Compares two commits in pairs. Each number of an attempt is a new measurement.
# It returns None if one of the commits cannot be measured.
Measure = Callable[[str, str, int], CaseVerdict | None]

ATTEMPTS = 3  # At one question, while the answer is inconclusive.
_SPLITS_TRIED = 6  # Commits of one range that may turn out not to build, before it is given up.


@dataclass(frozen=True)
class Step:
    """A confirmed regression from one commit to the next that could be measured."""

    before: str
    commits: Sequence[str]  # Oldest first. All but the last could not be measured.
    verdict: CaseVerdict


def harm(verdict: CaseVerdict) -> float:
    """Return a change as a log ratio that is positive if it is for the worse."""
    return verdict.metric.harm(log_ratio_of(verdict.change or 0))


def settle(measure: Measure, base: str, head: str, first: int = 0) -> CaseVerdict | None:
    """Compare two commits, and try again while that is inconclusive."""
    for attempt in range(first, first + ATTEMPTS):
        verdict = measure(base, head, attempt)
        if not verdict or verdict.verdict != Verdict.INCONCLUSIVE:
            break
    return verdict


def find_steps(
    chain: Sequence[str], whole: CaseVerdict, measure: Measure, suspects: Collection[str] = ()
) -> list[Step]:
    """Return the steps along a chain of commits, whose ends differ as `whole` says.

    `suspects` are tried first. If the steps leave much of the change unexplained, noise may have
    sent the search the wrong way, so it runs once more on new measurements.
    """
    steps = _Search(chain, whole, measure, suspects, attempt=0).run()
    if unexplained(whole, steps):
        known = {*suspects, *(step.commits[-1] for step in steps)}
        again = _Search(chain, whole, measure, known, attempt=ATTEMPTS).run()
        steps = list({step.commits[-1]: step for step in (*again, *steps)}.values())
    return sorted(steps, key=lambda step: chain.index(step.before))


def unexplained(whole: CaseVerdict, steps: Sequence[Step]) -> float:
    """Return the log ratio that the steps leave over, or 0 if that is too small to look for."""
    rest = harm(whole) - sum(harm(step.verdict) for step in steps)
    return rest if not steps or rest > max(1.5 * _least(whole), harm(whole) / 4) else 0


def _least(whole: CaseVerdict) -> float:
    return math.log1p(whole.threshold or 0)


@dataclass
class _Search:
    """Splits a range, and goes into each half that holds enough of the change: often one."""

    chain: Sequence[str]
    whole: CaseVerdict
    measure: Measure
    suspects: Collection[str]
    attempt: int
    _unusable: set[int] = field(default_factory=set)

    def run(self) -> list[Step]:
        return self._within(0, len(self.chain) - 1, harm(self.whole))

    def _within(self, low: int, high: int, expected: float) -> list[Step]:
        for middle in self._splits(low, high)[:_SPLITS_TRIED]:
            if (earlier := self._harm_between(low, middle)) is None:
                self._unusable.add(middle)
                continue
            if earlier <= (least := min(_least(self.whole), expected / 2)):
                return self._within(middle, high, expected - earlier)
            steps = self._within(low, middle, earlier)
            # A difference of two measurements is noisy, so the later half gets one of its own.
            later = self._harm_between(middle, high) if expected - earlier > least else None
            return steps + (self._within(middle, high, later) if later and later > least else [])
        return self._confirm(low, high)

    def _harm_between(self, low: int, high: int) -> float | None:
        verdict = self.measure(self.chain[low], self.chain[high], self.attempt)
        return harm(verdict) if verdict else None

    def _splits(self, low: int, high: int) -> list[int]:
        """Return where to split a range: at a suspect, in the middle, then ever further from it."""
        inside = [at for at in range(low + 1, high) if at not in self._unusable]
        beside = [at for at in inside if {self.chain[at], self.chain[at + 1]} & {*self.suspects}]
        central = sorted(inside, key=lambda at: abs(2 * at - low - high))
        # Commits that do not build come in stretches.
        spread = [central[at] for at in (0, 1, 4, 9, 20, 41) if at < len(central)]
        return list(dict.fromkeys([*beside, *spread, *central]))

    def _confirm(self, low: int, high: int) -> list[Step]:
        """Judge a commit on new pairs, since those that led here were chosen for looking bad."""
        first = self.attempt + 2 * ATTEMPTS
        verdict = settle(self.measure, self.chain[low], self.chain[high], first)
        if not verdict or verdict.verdict != Verdict.REGRESSED:
            return []
        return [Step(self.chain[low], self.chain[low + 1 : high + 1], verdict)]
