"""The search for the commits behind a change, for `bisect` and for investigations.

It measures through a function, and docs/culprits.md has the method.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Protocol

from benchfleet.orchestrator.analysis.paired import change_of, log_ratio_of
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict

# Gates a head against a base, at a threshold. None stands for the threshold at which a change
# counts. Text in place of a verdict says why the two cannot be compared.
Measure = Callable[[str, str, float | None], CaseVerdict | str]

_MOST_SKIPS_IN_A_ROW = 16  # They are spread over the range, so little of it can be measured.
_MOST_FAILED_PROOFS = 3  # One may be a wrong turn. More mean that the change came bit by bit.
_OPPOSITE = {Verdict.REGRESSED: Verdict.IMPROVED, Verdict.IMPROVED: Verdict.REGRESSED}


class History(Protocol):
    def line(self, oldest: str, newest: str) -> Sequence[str]:
        """Return the commits from one to the other, both included, each a parent of the next."""

    def merged_branches(self, parent: str, commit: str) -> Sequence[tuple[str, str]]:
        """Return the fork and the tip of each branch that a commit merged into this parent."""


@dataclass(frozen=True)
class Step:
    """A proved change, from one commit to the next that could be measured."""

    before: str
    commits: Sequence[str]  # Oldest first. All but the last could not be measured.
    verdict: CaseVerdict


@dataclass(frozen=True)
class Findings:
    steps: Sequence[Step]  # Oldest first.
    skipped: Mapping[str, str]  # Why each commit was stepped over.
    is_complete: bool  # The steps account for about the whole change.


def harm(verdict: CaseVerdict) -> float:
    """Return a change as a log ratio that is positive if it is for the worse."""
    return verdict.metric.harm(log_ratio_of(verdict.change or 0))


def in_words(verdict: CaseVerdict) -> str:
    """Return a measured change, with its interval if there were enough pairs for one."""
    if verdict.low is None or verdict.high is None:
        return f"{verdict.change:+z.1%}"
    return f"{verdict.change:+z.1%}, from {verdict.low:+z.1%} to {verdict.high:+z.1%}"


def check_for_improvement(
    ends: tuple[str, str], forward: CaseVerdict, measure: Measure
) -> CaseVerdict:
    """Return a gate's verdict on two commits; or `improved`, if a gate the other way proves that.

    A gate may stop once it knows that head is no worse, before it knows that head is better.
    """
    if forward.verdict in _OPPOSITE or -harm(forward) <= _least(forward):
        return forward
    backward = _measure_backward(measure, *ends, None)
    if isinstance(backward, str) or backward.verdict != Verdict.IMPROVED:
        return forward
    return backward


def find_culprits(
    history: History,
    ends: tuple[str, str],
    whole: CaseVerdict,
    measure: Measure,
    suspects: Collection[str] = (),
) -> Findings:
    """Return the steps behind `whole`, a regression or an improvement between two commits.

    `suspects` are tried first.
    """
    search = _Search(history, measure, whole.verdict, suspects)
    line = history.line(*ends)
    steps = search.steps_along(line, whole) if line[1:] else []
    return Findings(steps, search.skipped, _account_for(whole, steps))


def _measure_backward(
    measure: Measure, older: str, newer: str, threshold: float | None
) -> CaseVerdict | str:
    """Gate the older commit against the newer, and return that as a verdict on the newer."""
    found = measure(newer, older, threshold)
    if isinstance(found, str):
        return found
    change, low, high = (
        None if value is None else change_of(-log_ratio_of(value))
        for value in (found.change, found.high, found.low)
    )
    turned = replace(found, change=change, low=low, high=high, base=found.head, head=found.base)
    return replace(turned, verdict=_OPPOSITE.get(found.verdict, found.verdict))


def _least(verdict: CaseVerdict) -> float:
    """Return the least change that counted for a verdict, as a log ratio."""
    return math.log1p(verdict.threshold or 0)


def _left_over(whole: CaseVerdict, steps: Sequence[Step]) -> float:
    return abs(harm(whole)) - sum(abs(harm(step.verdict)) for step in steps)


def _account_for(whole: CaseVerdict, steps: Sequence[Step]) -> bool:
    """Return whether steps add up to a change, as far as rough estimates can tell."""
    tolerance = max(1.5 * _least(whole), abs(harm(whole)) / 4)
    return bool(steps) and _left_over(whole, steps) <= tolerance


@dataclass
class _Search:
    history: History
    measure: Measure
    sought: Verdict  # Regressed or improved.
    suspects: Collection[str]
    skipped: dict[str, str] = field(default_factory=dict)
    failed_proofs: int = 0

    def steps_along(self, line: Sequence[str], whole: CaseVerdict) -> list[Step]:
        """Return the steps in a line of commits whose ends are proved to differ by `whole`."""
        before, after = self._narrow(line, whole)
        suspected = line[before : after + 1]
        # The measurements that led here were chosen for looking bad, so they prove nothing.
        proof = whole if len(suspected) == len(line) else self._prove(line[before], line[after])
        steps = self._steps_in_branches(suspected, proof) if proof else []
        self.failed_proofs += not proof

        def steps_in_rest(rest: Sequence[str], known: Sequence[Step]) -> list[Step]:
            is_worth_a_look = _left_over(whole, known) > _least(whole) / 2
            if len(rest) < 2 or not is_worth_a_look or self.failed_proofs >= _MOST_FAILED_PROOFS:
                return []
            return self._steps_if_changed(rest)

        steps += steps_in_rest(line[after:], steps)
        return steps_in_rest(line[: before + 1], steps) + steps

    def _steps_if_changed(self, line: Sequence[str]) -> list[Step]:
        whole = self._prove(line[0], line[-1])
        return self.steps_along(line, whole) if whole else []

    def _steps_in_branches(self, line: Sequence[str], proof: CaseVerdict) -> list[Step]:
        """Return the steps on merged branches if they account for a step, and else that step."""
        inner = [
            step
            for parent, commit in pairwise(line)
            for fork, tip in self.history.merged_branches(parent, commit)
            for step in self._steps_if_changed(self.history.line(fork, tip))
        ]
        return inner if _account_for(proof, inner) else [Step(line[0], line[1:], proof)]

    def _narrow(self, line: Sequence[str], whole: CaseVerdict) -> tuple[int, int]:
        """Return the places of the last commit without a fair part of the change, and the next."""
        # A gate is quick where the truth lies far from its threshold. Half of the change is just
        # where the first of two equal culprits would lie, so a large change is cut at a third.
        size = abs(harm(whole))
        part = min(size / 2, max(size / 3, _least(whole)))
        threshold = -math.expm1(-part)  # Under 100%, by which no rate can fall.
        before, after, skips_in_a_row = 0, len(line) - 1, 0
        while skips_in_a_row < _MOST_SKIPS_IN_A_ROW:
            if (middle := self._next_to_try(line, before, after)) is None:
                break
            found = self._compare(line[0], line[middle], threshold)
            if isinstance(found, str):
                self.skipped[line[middle]] = found
                skips_in_a_row += 1
                continue
            has_it, skips_in_a_row = found.verdict == self.sought, 0
            if found.verdict == Verdict.INCONCLUSIVE:  # A wrong guess here fails the proof.
                has_it = math.copysign(1, harm(whole)) * harm(found) > part
            before, after = (before, middle) if has_it else (middle, after)
        return before, after

    def _next_to_try(self, line: Sequence[str], before: int, after: int) -> int | None:
        """Return the place of a suspect or its parent, or else the middle of what is untried."""
        inside = range(before + 1, after)
        for place in inside:
            is_suspected = line[place] in self.suspects or line[place + 1] in self.suspects
            if is_suspected and line[place] not in self.skipped:
                return place
        # Commits that do not build come in stretches, so this keeps away from the known ones.
        tried = [before, *(place for place in inside if line[place] in self.skipped), after]
        start, end = max(pairwise(tried), key=lambda gap: gap[1] - gap[0])
        return (start + end) // 2 if end - start > 1 else None

    def _prove(self, older: str, newer: str) -> CaseVerdict | None:
        """Return the verdict between two commits, if it is the one that is sought."""
        found = self._compare(older, newer, None)
        return None if isinstance(found, str) or found.verdict != self.sought else found

    def _compare(self, older: str, newer: str, threshold: float | None) -> CaseVerdict | str:
        # A gate looks for what is worse, so for an improvement the two change places.
        if self.sought == Verdict.IMPROVED:
            return _measure_backward(self.measure, older, newer, threshold)
        return self.measure(older, newer, threshold)
