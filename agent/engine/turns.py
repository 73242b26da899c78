"""One case within one replicate: each side sets it up, and then they take short turns."""

import math
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import NamedTuple

from benchfleet.agent.engine.messages import CaseRequest, Failure, SuiteCase
from benchfleet.agent.engine.sampler import Sampler
from benchfleet.agent.measure.messages import Measurement, Reading, Status, in_cycles
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import COUNTER, MEAN, TIME, Metric

_SLOW_SECONDS = 10  # A call may take this long, however small the budget.
_FEWEST_CALLS = 16  # Of both sides together, in about the fewest replicates that give a verdict.
_LEAST_LIMIT = 15  # Seconds that a case may take in one replicate, however small the budget.
_LIMIT_SHARE = 1 / 3  # Of a larger budget.
_SET_UP_SHARE = 0.5  # A costly set-up is worth turns for this share of its time,
_MOST_FOR_SET_UP = 1  # up to so many seconds.
_LONG_CALL = 0.25  # Seconds. What only a first call does is mostly lost in such a one.
_TYPICAL = 1.25  # The most by which a typical first call and the later ones differ, as a factor.

Turns = dict[int, list[list[float]]]  # For each side, the samples of each turn.


class Side(NamedTuple):
    number: int
    sampler: Sampler
    case: SuiteCase


def _alternately(sides: Sequence[Side], turns: int, seconds: float) -> Iterator[Side]:
    """Yield each side when it is to take a turn."""
    order, end = list(sides), time.monotonic() + seconds
    for _ in range(turns):
        yield from order
        order.reverse()  # ABBA: a steady drift cancels.
        if time.monotonic() > end:
            break


TURN_ORDER = ContextVar("turn_order", default=_alternately)  # A lane may have its own.


def first_call_is_typical(first_call: float | None, later_call: float) -> bool:
    """Return whether a case's calls are so long and so alike that the first can stand for all."""
    shorter, longer = sorted((first_call or 0, later_call))
    return shorter > _LONG_CALL and longer < _TYPICAL * shorter


def take_turns(sides: Sequence[Side], request: CaseRequest) -> list[Measurement] | Failure:
    """Return each side's measurement, base first. No setting of a benchmark beats the limit."""
    limit = max(_LEAST_LIMIT, _LIMIT_SHARE * request.budget)
    deadline = time.monotonic() + limit
    for side in sides:
        side.sampler.stop_at(deadline)
    try:
        found = _Visit(sides, request).measure()
    finally:
        for side in sides:
            side.sampler.stop_at(math.inf)
    if isinstance(found, Failure) and time.monotonic() >= deadline:
        where = (" on base", " on head")[found.side] if sides[1:] else ""
        return _give_up(
            sides,
            max(side.number for side in sides),
            f"it was still running{where} after {limit:.0f} s, which is all that --budget has for "
            "one pair: unless it hangs, raise that, shorten the benchmark, or leave it out",
        )
    return found


class _Visit:
    def __init__(self, sides: Sequence[Side], request: CaseRequest) -> None:
        self._sides, self._request, self._working = sides, request, sides[0]
        self._in_order = sorted(sides, key=lambda side: side.number)
        self._waiting: Sequence[Side] = ()  # The sides that cannot be set up beside the first.
        is_counter = request.metric.source == COUNTER  # It comes with the case's first metric.
        self._metric = request.case.metrics[0] if is_counter else request.metric
        self._cycles: dict[int, list[float]] = {side.number: [] for side in sides}

    def measure(self) -> list[Measurement] | Failure:
        started = time.monotonic()
        try:
            if failure := self._prepare():
                return failure
            turns = self._sample(set_up_seconds=time.monotonic() - started)
            means = self._alternate(MEAN, math.inf, math.inf) if self._request.means else {}
            for self._working in self._sides:  # noqa: B020
                self._working.sampler.release()
        except Refused as error:
            output = self._working.sampler.close()
            for side in self._sides:  # It may be in the middle of this case.
                side.sampler.close()
            return Failure(self._working.number, error.status, str(error), output)
        if self._waiting:
            return self._then_the_others(turns, means)
        return [self._measurement(side, turns, means) for side in self._in_order]

    def _then_the_others(self, turns: Turns, means: Turns) -> list[Measurement] | Failure:
        """Give the waiting sides as many turns as the first had, now that it is torn down."""
        (first,) = self._sides
        request = replace(self._request, turns=len(turns[first.number]), seconds=math.inf)
        found = _Visit(self._waiting, request).measure()
        if not isinstance(found, Failure):
            found.insert(self._in_order.index(first), self._measurement(first, turns, means))
        return found

    def _prepare(self) -> Failure | None:
        base, head = self._in_order[0], self._in_order[-1]
        for self._working in self._sides:  # noqa: B020
            self._working.sampler.prepare(self._working.case, self._metric)
            is_base = self._working is base is not head
            if is_base and (reason := _too_slow(base.sampler.observed, self._request)):
                return _give_up(self._sides, base.number, reason)
            if self._working is self._sides[0] and self._working.sampler.observed.holds_lock:
                self._sides, self._waiting = self._sides[:1], self._sides[1:]
                return None
        overwritten = base.sampler.observed.set_up_files & head.sampler.observed.set_up_files
        if overwritten and base is not head:
            for side in self._sides:
                side.sampler.close()
            self._sides, self._waiting = self._sides[:1], self._sides[1:]
            self._working = self._sides[0]
            self._working.sampler.prepare(self._working.case, self._metric)
            return None
        if reason := _on_different_gpus(base.sampler.observed, head.sampler.observed):
            return _give_up(self._sides, head.number, reason)
        return None

    def _sample(self, set_up_seconds: float) -> Turns:
        first_calls = {side.number: side.sampler.observed.first_call or 0 for side in self._sides}
        if self._request.by_first_call and self._metric == TIME and all(first_calls.values()):
            return {side: [[seconds]] for side, seconds in first_calls.items()}
        is_paid_for = all(side.sampler.takes_all_turns for side in self._sides)
        if is_paid_for or not self._request.metric.is_first:
            return self._alternate(self._metric, math.inf, math.inf)
        set_up = min(_SET_UP_SHARE * (set_up_seconds - sum(first_calls.values())), _MOST_FOR_SET_UP)
        return self._alternate(
            self._metric, self._request.turns, max(self._request.seconds, set_up)
        )

    def _alternate(self, metric: Metric, most_turns: float, seconds: float) -> Turns:
        turns: Turns = {side.number: [] for side in self._sides}
        most = int(min(most_turns, *(side.sampler.turns_for(metric) for side in self._sides)))
        # The sides of a comparison share their clock, so only a stored time needs it.
        has_cycles = metric.name == self._request.metric.name == TIME.name
        has_cycles &= not self._request.compared
        for self._working in TURN_ORDER.get()(self._sides, most, seconds):  # noqa: B020
            number, sampler, case = self._working
            before = sampler.hertz() if has_cycles else None
            turns[number].append(samples := sampler.sample(case, metric))
            self._cycles[number] += in_cycles(samples, before, before and sampler.hertz())
        return turns

    def _measurement(self, side: Side, turns: Turns, means: Turns) -> Measurement:
        """Return a process's measurement. It has no samples of a counter that the case lacks."""
        observed, metric, samples = side.sampler.observed, self._request.metric, turns[side.number]
        if metric.source == COUNTER:
            value = observed.counters.get(metric.short_name)
            samples = [] if value is None else [[value]]
        if not metric.is_first:  # A probe has slowed these times.
            observed = replace(observed, first_call=None, until_first_call=None, real_time=None)
        if (cycles := self._cycles[side.number]) and not observed.gpus:
            observed = replace(observed, cycles=metric.summarise(cycles))
        readings = [Reading(metric, samples)]
        readings += [Reading(MEAN, means[side.number])] if means else []
        readings += observed.readings  # Those that come with it, such as a GPU's energy.
        return replace(observed, case=self._request.case.name, readings=readings)


def _give_up(sides: Sequence[Side], blamed: int, reason: str) -> Failure:
    for side in sides:
        side.sampler.close()
    return Failure(blamed, Status.SKIPPED, reason, unmeasured=True)


def _on_different_gpus(base: Measurement, head: Measurement) -> str | None:
    """Return why the sides do not compare. One of them may well use more cards than the other."""
    if {*base.gpus} <= {*head.gpus} or {*head.gpus} <= {*base.gpus}:
        return None
    return (
        f"base ran on {', '.join(base.gpus)}, and head on {', '.join(head.gpus)}: "
        "give both the same card, with CUDA_VISIBLE_DEVICES"
    )


def _too_slow(base: Measurement, request: CaseRequest) -> str | None:
    """Return why a case would use up the other cases' time, and still get no verdict."""
    seconds = base.first_call or 0
    if request.metric != TIME or seconds <= max(_SLOW_SECONDS, request.budget / _FEWEST_CALLS):
        return None
    minutes = math.ceil(seconds * _FEWEST_CALLS / 60)
    return (
        f"a call takes {seconds:.0f} s: give it {minutes} more minutes of --budget, or leave it out"
    )
