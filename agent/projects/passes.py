"""Times cases in passes. In a pass, each side has fresh processes, and the sides take turns."""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchfleet.agent.measure.messages import Reading
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.kinds.runner import Runner
from benchfleet.agent.projects.messages import CaseRequest, CaseTiming, Failure, SuiteCase

_CASE_SECONDS = 0.1  # After which a case gets no more turns in a pass.
_GROUP = 20  # Cases that share a pass, and so the cost of starting an interpreter.

Runners = Sequence[Mapping[str, Runner[Any]]]  # For each side, by suite.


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
    groups, filling = list[list[CaseTiming]](), dict[str, list[CaseTiming]]()
    for timing in timings:
        suite = timing.request.case.suite
        if suite not in filling or (len(filling[suite]) == _GROUP and not head[suite].together):
            filling[suite] = []
            groups.append(filling[suite])
        filling[suite].append(timing)
    return groups


def _run_pass(runners: Runners, timings: Sequence[CaseTiming], deadline: float) -> None:
    seed, used = random.randrange(1 << 32), []
    for side, own in enumerate(runners):
        cases = [case for timing in timings if (case := timing.request.sides[side])]
        for suite in {case.suite for case in cases}:
            own[suite].begin_pass([case for case in cases if case.suite == suite], seed)
            used.append(own[suite])
    try:
        for timing in timings:
            present = enumerate(timing.request.sides)
            sides = [(side, runners[side][case.suite], case) for side, case in present if case]
            started = time.monotonic()
            for _, runner, _ in sides if timing.request.alone else ():
                runner.close()
            _run_pair(sides, timing)
            timing.seconds += time.monotonic() - started
            if time.monotonic() > deadline and not sides[-1][1].together:
                return
    finally:
        for runner in used:
            if runner.turns > 1:
                runner.close()


def _run_pair(sides: list[tuple[int, Runner[Any], SuiteCase]], timing: CaseTiming) -> None:
    metrics = timing.request.metrics
    turns = {(side, metric): list[list[float]]() for side, _, _ in sides for metric in metrics}
    order = random.sample(sides, len(sides))
    side, runner, _ = order[0]
    try:
        for side, runner, case in order:  # noqa: B007 (the handler names the side)
            runner.prepare(case)
        enough = time.monotonic() + _CASE_SECONDS
        for _turn in range(min(runner.turns for _, runner, _ in sides)):
            for metric in metrics:
                for side, runner, case in order:
                    turns[side, metric].append(runner.sample(case, metric))
            order.reverse()  # ABBA: a steady drift cancels.
            if time.monotonic() > enough:
                break
        for side, runner, _ in order:  # noqa: B007
            runner.release()
    except Refused as error:
        timing.failure = Failure(side, error.status, str(error), runner.close())
        for _, other, _ in sides:  # It may be in the middle of this case.
            other.close()
        if side != sides[-1][0]:  # Head may be broken too, which matters more.
            _run_pair(sides[-1:], head_alone := CaseTiming(timing.request))
            timing.failure = head_alone.failure or timing.failure
    else:
        timing.passes.append([])
        for side, runner, case in sides:
            readings = [Reading(metric, turns[side, metric]) for metric in metrics]
            timing.passes[-1].append(replace(runner.observed, case=case.name, readings=readings))
