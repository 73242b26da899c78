"""What the listing of a Catch2 case tells its runner: where it is, and how to sample its test."""

import json
from statistics import fmean
from typing import NamedTuple

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.formats import catch2
from benchfleet.agent.suites.catch2_program import Report
from benchfleet.agent.suites.catch2_turns import Plan

SAMPLES = 120
SHORTEST_SAMPLE = 2e-5  # Seconds: Catch2 makes one last a thousand ticks of the clock.
LONG_WARM_UP_MS = 128  # For a test with a slow start. Catch2's default is 100.

_FEW_SAMPLES, _SLOW_SECONDS = 3, 0.01  # The few are for a test with a slow case.
_SLOW_FIRST_CALL = 0.001  # Seconds.
_QUICK_CALL = 2e-6  # Seconds. A longer call can be timed singly.
_TURNS = 8
_TURNS_SECONDS = 0.016  # For all the turns of a test's average case.
_NOTABLE_SECONDS, _NOTABLE_RATIO = 1e-4, 2  # Well under what makes a first call fail a gate.


class Sampling(NamedTuple):
    """How a test is run when it takes no turns. Those that are run alike can share a process."""

    samples: int
    warm_up_ms: int


class Address(NamedTuple):
    program: str
    test: str
    index_in_test: int
    name: str
    sampling: Sampling
    plan: Plan | None  # None if benchfleet's clock does not get into the program.
    first_call: float  # Seconds, when it was listed; or 0 if that call did not stand out.
    is_cold: bool  # Its test's first few calls are far slower than later ones.

    @classmethod
    def of(cls, case: SuiteCase) -> "Address":
        read = cls(*json.loads(case.address))
        return read._replace(sampling=Sampling(*read.sampling), plan=read.plan and Plan(*read.plan))

    @property
    def has_notable_first_call(self) -> bool:
        return self.first_call > _NOTABLE_SECONDS


def addresses(
    program: str, results: list[catch2.Result], report: Report, *, is_cold: bool, has_clock: bool
) -> list[Address]:
    """Return the address of each of one test's results.

    Catch2 takes a slow first call to mean that all are slow, and then times single calls.
    A warm-up that outlasts that call makes it look again.
    """
    timed = [(result.seconds or 0, report.first_call(result)) for result in results]
    misleading = max((first for seconds, first in timed if seconds < _QUICK_CALL), default=0)
    # A power of two, so that both sides of a gate nearly always run alike.
    outlasting_ms, cold_ms = 1 << int(misleading * 1500).bit_length(), LONG_WARM_UP_MS * is_cold
    sampling = Sampling(
        _FEW_SAMPLES if any(seconds > _SLOW_SECONDS for seconds, _ in timed) else SAMPLES,
        max(outlasting_ms if misleading > _SLOW_FIRST_CALL else 0, cold_ms),
    )
    sample_seconds = fmean(max(seconds, SHORTEST_SAMPLE) for seconds, _ in timed)
    samples = max(_FEW_SAMPLES, min(int(_TURNS_SECONDS / sample_seconds), SAMPLES))
    turns = min(_TURNS, samples)
    plan = Plan(turns, samples // turns, max(outlasting_ms, cold_ms)) if has_clock else None
    notable = [first if first > _NOTABLE_RATIO * seconds else 0 for seconds, first in timed]
    return [
        Address(program, result.test, index, result.name, sampling, plan, notable[index], is_cold)
        for index, result in enumerate(results)
    ]
