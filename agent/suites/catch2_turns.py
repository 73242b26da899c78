"""Runs one Catch2 test a turn at a time, so that the sides of a gate alternate within each case."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchfleet.agent.formats import catch2
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.suites.catch2_program import Program

CLOCK_SOURCE = Path(__file__).with_name("catch2_clock.c")

_STARTED = re.compile(
    rb'<BenchmarkResults name="[^"]*"(?:[^>]*? iterations="(\d+)" clockResolution="([\d.]+)")?'
)


class Plan(NamedTuple):
    turns: int  # Of each case.
    samples_in_turn: int
    warm_up_ms: int

    @property
    def samples(self) -> int:
        return self.turns * self.samples_in_turn


class _Turn(NamedTuple):
    """Seconds for one call."""

    mean: float
    warm_mean: float  # Without the first sample, which refills what the other side displaced.


class HeldTest:
    """A test's process. A case is known by its index among the test's benchmarks."""

    def __init__(
        self,
        program: Program,
        test: str,
        plan: Plan,
        cpus: Sequence[int],
        ask: Callable[..., dict[str, Any]],
    ) -> None:
        """`ask` sends a request to the worker of agent/workers/turns.py."""
        self._program, self._test, self._plan, self._ask = program, test, plan, ask
        self.has_ended = False
        self._turns = defaultdict[int, list[_Turn]](list)
        self._index, self._report_bytes = -1, 0
        self._calls, self._tick = 0, 0.0  # In a sample; and the nanoseconds of reading the clock.
        self._failure: Refused | None = None
        self._results: list[catch2.Result] | None = None
        command = program.writing(program.command([test], plan.samples, plan.warm_up_ms))
        turns = {"turns": plan.turns, "samples_in_turn": plan.samples_in_turn}
        self._step("start", command=command, cpus=cpus, **turns)

    def is_of(self, program: str, test: str) -> bool:
        return (self._program.path, self._test) == (program, test)

    def turn(self, index: int, number: int) -> float | None:
        """Run until a case has had that turn, and return its time; or None if it takes none."""
        while len(self._turns[index]) <= number and self._index <= index and not self.has_ended:
            self._step("resume")
        return self._turns[index][number].warm_mean if self._turns[index][number:] else None

    def mean(self, index: int) -> float | None:
        """Return the mean of all the samples of a case that takes turns."""
        if self.turn(index, self._plan.turns - 1) is None:
            return None
        return sum(turn.mean for turn in self._turns[index]) / self._plan.turns

    def results(self) -> list[catch2.Result]:
        """Run to the end, and return what Catch2 reports."""
        while not self.has_ended:
            self._step("resume")
        if self._results is None:
            self._results = self._program.report(self._failure).results
        return self._results

    def _step(self, action: str, **arguments: object) -> None:
        try:
            nanoseconds = self._ask(action, **arguments).get("nanoseconds")
        except Refused as error:
            nanoseconds, self._failure = None, error
        self.has_ended = not nanoseconds
        if nanoseconds and self._find_case():
            samples, (total, first) = self._plan.samples_in_turn, nanoseconds
            total, first = self._without_clock(total, samples), self._without_clock(first, 1)
            warm_mean = (total - first) / (samples - 1) if samples > 1 else total
            self._turns[self._index].append(_Turn(total / samples, warm_mean))

    def _without_clock(self, nanoseconds: float, samples: int) -> float:
        """Return seconds, added up over samples, for one call of each. It is never zero."""
        return max(nanoseconds - samples * self._tick, nanoseconds / 10) * 1e-9 / self._calls

    def _find_case(self) -> bool:
        """The reporter flushes a case's name and calls before its first sample."""
        if (size := self._program.output.stat().st_size) != self._report_bytes:
            started = _STARTED.findall(self._program.output.read_bytes())
            self._index, self._report_bytes = len(started) - 1, size
            calls, tick = started[-1] if started else (0, 0)
            self._calls, self._tick = int(calls or 0), float(tick or 0)
        return self._calls > 0
