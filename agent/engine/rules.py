"""A stopping rule says what an experiment measures next, until it has seen enough."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from benchfleet.agent.engine.messages import Batch, CaseRequest, CaseTiming


class StoppingRule(Protocol):
    """A rule travels to the node, and comes back with all that it has recorded."""

    @property
    def cases(self) -> Sequence[CaseRequest]:
        """Those that it may still ask for."""

    @property
    def seconds(self) -> float:
        """The time after which it is sure to ask for no more."""

    def next_wave(self, lanes: int, elapsed: float) -> Sequence[Batch]:
        """Return the batches to run side by side, at most one for each lane; none to stop."""

    def record(self, timings: Sequence[CaseTiming]) -> None:
        """Take in what a wave found."""


@dataclass
class OneReplicate:
    """Measures each case once, alone on the machine, as is right for a value that is stored."""

    cases: Sequence[CaseRequest]
    round_seconds: float = 1e9  # After which the cases that are left must wait for another round.
    timings: list[CaseTiming] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        """A generous time. A further metric may run its case under Valgrind."""
        return sum(10 if request.metric.is_first else 120 for request in self.cases)

    def next_wave(self, lanes: int, elapsed: float) -> Sequence[Batch]:
        left = self.round_seconds - elapsed
        if not self.cases or (self.timings and left <= 0):
            return []
        due = [request for request in self.cases if request.group == self.cases[0].group]
        return [Batch(due, most_seconds=left, least_seconds=left)]

    def record(self, timings: Sequence[CaseTiming]) -> None:
        self.timings += timings
        done = {id(timing.request) for timing in timings}
        self.cases = [request for request in self.cases if id(request) not in done]
