"""All that the engine needs of a suite. agent/suites has a runner for each kind."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import Measurement
from benchfleet.agent.metrics import Metric


class Sampler(Protocol):
    """Samples the cases of one suite of one variant, in one lane. Its methods raise `Refused`."""

    together: bool  # One run measures all the cases of a replicate.
    takes_all_turns: bool  # Its process runs them whether or not they are asked for.
    is_compared: bool  # The engine sets it for each replicate, as in CaseRequest.
    agreed: dict[tuple[str, str], int]  # A replicate's sides share it, to time each case alike.
    observed: Measurement  # All but the samples, of the case that was prepared last.

    def keep_to(self, cpu: int | None) -> None:
        """Run the next replicates on this one CPU; or, with None, on the suite's own CPUs."""

    def begin_replicate(self, cases: Sequence[SuiteCase], seed: int, metric: Metric) -> None:
        """Make sure that what is sampled from here on comes from a fresh process."""

    def position(self, case: SuiteCase) -> tuple[str | int, ...]:
        """Return a key that sorts cases as its process runs them, if it measures them together."""

    def prepare(self, case: SuiteCase, metric: Metric) -> None:
        """Set a case up."""

    def turns_for(self, metric: Metric) -> int:
        """Return the most turns that the prepared case can take."""

    def sample(self, case: SuiteCase, metric: Metric) -> list[float]:
        """Return one turn's samples of a metric."""

    def hertz(self) -> float | None:
        """Return the present clock of the prepared case's core, if that is for the engine to do."""

    def release(self) -> None:
        """Tear the prepared case down."""

    def end_replicate(self) -> None:
        """End any process in which cases ran."""

    def stop_at(self, deadline: float) -> None:
        """Let whatever it runs time out at this moment of the monotonic clock, if not before."""

    def close(self) -> str:
        """End its processes, and return the end of their output. It can be used again."""


Variant = Mapping[str, Sampler]  # By a case's `runner`.
