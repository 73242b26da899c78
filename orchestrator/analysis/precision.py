"""A run's stopping rule: each case gets its fewest replicates, and more while it is imprecise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchfleet.agent.engine.messages import CaseRequest
from benchfleet.orchestrator.model import intervals

FEWEST_REPLICATES = 5  # Their median shrugs off two odd ones.
MOST_REPLICATES = 30  # For a case that stays imprecise. More would not narrow its interval.
ROUND_CASES = 60  # At most, so that a lost round costs little.


@dataclass(frozen=True)
class Tally:
    """One metric of one case, and what a run has of it so far."""

    request: CaseRequest
    fewest: int = FEWEST_REPLICATES
    together: bool = False  # One process measures all the cases of its suite.
    replicates: int = 0  # One that was skipped, as for want of memory, has left no value.
    values: Sequence[float] = ()

    @property
    def lacking(self) -> int:
        return max(0, self.fewest - self.replicates)


def still_due(tallies: Sequence[Tally], precision: float, *, has_time: bool) -> list[Tally]:
    """Return those that are to get another replicate, with those that have had the fewest first."""
    due = [tally for tally in tallies if tally.lacking]
    if has_time and not due:
        due = [
            tally
            for tally in tallies
            if tally.replicates < MOST_REPLICATES
            if (intervals.margin(tally.values) or 0) > math.log1p(precision)
        ]
    return sorted(due, key=lambda tally: tally.replicates)


def one_round_of(due: Sequence[Tally]) -> list[Tally]:
    """Return those of the first few cases. A suite that is measured together counts as one case."""
    cases = [
        tally.request.case.suite if tally.together else tally.request.case.name for tally in due
    ]
    first = set(list(dict.fromkeys(cases))[:ROUND_CASES])
    return [tally for tally, case in zip(due, cases, strict=True) if case in first]


def rounds_left(due: Sequence[Tally], in_a_round: int) -> int:
    """Return an estimate, given how many a round measures. It is 0 only if nothing is due."""
    lacking = [max(1, tally.lacking) for tally in due]
    return max([math.ceil(sum(lacking) / max(1, in_a_round)), *lacking])
