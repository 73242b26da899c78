"""Times cases in passes. In a pass, each side has fresh processes, and the sides take turns."""

import math
import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchfleet.agent.measure.messages import Measurement, Reading, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import COUNTER, MEAN, P99, TIME, Metric
from benchfleet.agent.projects.messages import CaseRequest, CaseTiming, Failure, SuiteCase
from benchfleet.agent.suites.runner import Runner

_CASE_SECONDS = 0.1  # After which a case gets no more turns in a pass.
_SLOW_SECONDS, _FEWEST_CALLS = 10, 16  # Four pairs, with a first and a timed call on each side.
# A verdict takes at least three pairs, so a pair is ended after a third of the budget.
_FEWEST_PAIRS = 3
_LEAST_PAIR_LIMIT = 15  # Seconds that a pair may take, however small the budget.
_FIRST_CALL_GROWTH = 1.5  # Times base's, from which a first call may prove twice as slow.
_GROUP = 20  # Cases that share a pass, and so the cost of starting an interpreter.

Runners = Sequence[Mapping[str, Runner[Any]]]  # For each side, by suite.
Sides = list[tuple[int, Runner[Any], SuiteCase]]  # Those that have a case, each with its number.


def time_cases(runners: Runners, cases: Sequence[CaseRequest], seconds: float) -> list[CaseTiming]:
    """Time group after group, in the order given, until the time is up. One pair is always done."""
    timings, deadline = list(map(CaseTiming, cases)), time.monotonic() + seconds

    def passes_left(timing: CaseTiming) -> int:
        return 0 if timing.failure else timing.request.passes - len(timing.passes)

    for group in _groups(runners[-1], timings):
        while due := list(filter(passes_left, group)):
            random.shuffle(due)
            # If the time runs out within a pass, those left behind go first in the next.
            _run_pass(runners, sorted(due, key=passes_left, reverse=True), deadline)
            if time.monotonic() > deadline:
                return [timing for timing in timings if timing.passes or timing.failure]
    return timings


def _groups(head: Mapping[str, Runner[Any]], timings: list[CaseTiming]) -> list[list[CaseTiming]]:
    """Group the cases that can share processes: those of one suite, taken in the same way."""
    groups, filling = list[list[CaseTiming]](), dict[tuple[str, Metric], list[CaseTiming]]()
    for timing in timings:
        suite, _ = key = timing.request.case.suite, _taken_with(timing.request.metric)
        if key not in filling or (len(filling[key]) == _GROUP and not head[suite].together):
            filling[key] = []
            groups.append(filling[key])
        filling[key].append(timing)
    return groups


def _taken_with(metric: Metric) -> Metric:
    """Return the metric whose processes yield this one. Most disturb timing, and have their own."""
    return TIME if metric.is_first or metric.source == COUNTER else metric


def _run_pass(runners: Runners, timings: Sequence[CaseTiming], deadline: float) -> None:
    seed, used, metric = random.randrange(1 << 32), [], _taken_with(timings[0].request.metric)
    grown = [each.request.sides for each in timings if _first_call_grew(runners, each.request)]
    for side, own in enumerate(runners):
        cases = [case for timing in timings if (case := timing.request.sides[side])]
        for suite in {case.suite for case in cases}:
            own[suite].begin_pass([case for case in cases if case.suite == suite], seed, metric)
            own[suite].watch_first_calls([case for pair in grown if (case := pair[side])])
            used.append(own[suite])
    try:
        for timing in timings:
            present = enumerate(timing.request.sides)
            sides = [(side, runners[side][case.suite], case) for side, case in present if case]
            started = time.monotonic()
            for _, runner, _ in sides if timing.request.alone else ():
                runner.close()
            _run_pair(sides, timing)
            if timing.failure and metric != TIME and not timing.failure.unmeasured:
                timing.failure = _tell_from_broken(sides, timing.failure, timings, timing.request)
            timing.seconds += (seconds := time.monotonic() - started)
            # A process that measures all the cases has their results, unless it was ended.
            have_results = sides[-1][1].together and seconds < _pair_limit(timing.request)
            if time.monotonic() > deadline and not have_results:
                return
    finally:
        for runner in used:
            if runner.turns > 1:
                runner.close()


def _first_call_grew(runners: Runners, request: CaseRequest) -> bool:
    sides = zip(runners, request.sides, strict=True)
    seconds = [by_suite[case.suite].slow_first_call(case) for by_suite, case in sides if case]
    return seconds[-1] > _FIRST_CALL_GROWTH * seconds[0]


def _pair_limit(request: CaseRequest) -> float:
    return max(_LEAST_PAIR_LIMIT, request.budget / _FEWEST_PAIRS)


def _run_pair(sides: Sides, timing: CaseTiming) -> None:
    """Add a pair or a failure to `timing`. No setting of a benchmark takes it past its limit."""
    limit = _pair_limit(timing.request)
    deadline = time.monotonic() + limit
    for _, runner, _ in sides:
        runner.stop_at(deadline)
    try:
        _take_turns(sides, timing)
        if timing.failure and time.monotonic() < deadline:
            timing.failure = _with_other_side(sides, timing.failure, timing.request)
        elif timing.failure:
            where = (" on base", " on head")[timing.failure.side] if sides[1:] else ""
            reason = (
                f"it was still running{where} after {limit:.0f} s, which is all that --budget has "
                "for one pair: unless it hangs, raise that, shorten the benchmark, or leave it out"
            )
            timing.failure = _give_up(sides, sides[-1][0], reason)
    finally:
        for _, runner, _ in sides:
            runner.stop_at(math.inf)


def _with_other_side(sides: Sides, failure: Failure, request: CaseRequest) -> Failure:
    """Run the other side alone, where its outcome changes what one side's failure means."""
    if failure.unmeasured or not sides[1:]:
        return failure
    if failure.side != sides[-1][0]:  # Head may be broken too, which matters more.
        _run_pair(sides[-1:], head_alone := CaseTiming(request))
        return head_alone.failure or failure
    if failure.status == Status.SKIPPED:
        _run_pair(sides[:1], base_alone := CaseTiming(request))
        if not base_alone.failure:
            return replace(failure, reason=f"on head, skipped: {failure.reason}", unmeasured=True)
    return failure


def _take_turns(sides: Sides, timing: CaseTiming) -> None:
    metric = timing.request.metric
    taken = sides[-1][2].metrics[0] if metric.source == COUNTER else metric
    turns = {side: list[list[float]]() for side, _, _ in sides}
    order = random.sample(sides, len(sides))
    (side, runner, _), started = order[0], time.monotonic()
    try:
        for side, runner, case in order:
            runner.prepare(case, taken)
            if sides[1:] and not side and (reason := _too_slow(runner.observed, timing.request)):
                timing.failure = _give_up(sides, side, reason)
                return
        if reason := _on_different_gpus(sides[0][1].observed, sides[-1][1].observed):
            timing.failure = _give_up(sides, sides[-1][0], reason)
            return
        # A costly start is worth more turns, unless it is the call itself that is slow.
        calls = sum(runner.observed.first_call or 0 for _, runner, _ in sides)
        enough = time.monotonic() + max(_CASE_SECONDS, min(time.monotonic() - started - calls, 1))
        for _turn in range(min(runner.turns_for(metric) for _, runner, _ in sides)):
            for side, runner, case in order:
                turns[side].append(runner.sample(case, taken))
            order.reverse()  # ABBA: a steady drift cancels.
            if metric.is_first and time.monotonic() > enough:
                break
        for side, runner, _ in order:  # noqa: B007
            runner.release()
    except Refused as error:
        timing.failure = Failure(side, error.status, str(error), runner.close())
        for _, other, _ in sides:  # It may be in the middle of this case.
            other.close()
    else:
        pair = (_measurement(runner.observed, metric, turns[side]) for side, runner, _ in sides)
        timing.passes.append([replace(own, case=timing.request.case.name) for own in pair])


def _give_up(sides: Sides, side: int, reason: str) -> Failure:
    for _, runner, _ in sides:
        runner.close()
    return Failure(side, Status.SKIPPED, reason, unmeasured=True)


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


def _measurement(observed: Measurement, metric: Metric, turns: list[list[float]]) -> Measurement:
    """Return a process's measurement. It has no samples of a counter that the case lacks."""
    if metric.source == COUNTER:
        value = observed.counters.get(metric.short_name)
        turns = [] if value is None else [[value]]
    if not metric.is_first:  # A probe has slowed these times.
        observed = replace(observed, first_call=None, until_first_call=None, real_time=None)
    return replace(observed, readings=[Reading(metric, turns)])


def _tell_from_broken(
    sides: Sides, failure: Failure, timings: Sequence[CaseTiming], request: CaseRequest
) -> Failure:
    """Run the case plainly. If that works, the metric's tool failed, and the case is not broken."""
    metric = request.metric
    if metric in (MEAN, P99) and failure.status.broken:  # These use no tool, only more calls.
        return failure
    for _, runner, case in sides:
        runner.begin_pass([case], 0, TIME)
    cases = tuple(case for _, _, case in sides)
    plain = CaseTiming(CaseRequest(cases, cases[0].metrics[0], budget=request.budget))
    _run_pair(sides, plain)
    for side, runner, _ in sides:
        rest = [own for timing in timings if (own := timing.request.sides[side])]
        runner.begin_pass(rest, 0, metric)
    reason = f"cannot measure {metric.short_name}: {failure.reason}"
    return plain.failure or Failure(failure.side, Status.SKIPPED, reason, failure.output, True)
