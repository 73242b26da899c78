"""Times cases in passes. In a pass, each side has fresh processes, and the sides take turns."""

import random
import time
from collections.abc import Mapping, Sequence
from typing import Any

from benchfleet.agent.measure.process import Refused
from benchfleet.agent.projects.kinds.runner import Runner
from benchfleet.agent.projects.messages import Listed, Timing, Trouble, Wanted

_CASE_SECONDS = 0.1  # After which a case gets no more turns in a pass.
_GROUP = 20  # Cases that share a pass.

Runners = Sequence[Mapping[str, Runner[Any]]]  # For each side, by suite.


def time_cases(runners: Runners, cases: Sequence[Wanted], seconds: float) -> dict[str, Timing]:
    """Group after group, in the order given, until the time is up. One pair is always done."""
    timings = {it.case.name: Timing() for it in cases}
    deadline = time.monotonic() + seconds

    def due(wanted: Wanted) -> bool:
        timing = timings[wanted.case.name]
        return not timing.trouble and len(timing.passes) < wanted.passes

    for group in _groups(runners[-1], cases):
        while left := [it for it in group if due(it)]:
            random.shuffle(left)
            # If the time runs out within a pass, those left behind go first in the next.
            left.sort(key=lambda it: len(timings[it.case.name].passes) - it.passes)
            _pass(runners, left, timings, deadline)
            if time.monotonic() > deadline:
                return {name: it for name, it in timings.items() if it.passes or it.trouble}
    return timings


def _groups(head: Mapping[str, Runner[Any]], cases: Sequence[Wanted]) -> list[list[Wanted]]:
    groups, filling = list[list[Wanted]](), dict[str, list[Wanted]]()
    for wanted in cases:
        suite = wanted.case.suite
        if suite not in filling or (len(filling[suite]) == _GROUP and not head[suite].together):
            filling[suite] = []
            groups.append(filling[suite])
        filling[suite].append(wanted)
    return groups


def _pass(
    runners: Runners, cases: Sequence[Wanted], timings: Mapping[str, Timing], deadline: float
) -> None:
    seed, used = random.randrange(1 << 32), []
    for side, own in enumerate(runners):
        listed = [case for it in cases if (case := it.sides[side])]
        for suite in {case.suite for case in listed}:
            own[suite].begin_pass([case for case in listed if case.suite == suite], seed)
            used.append(own[suite])
    try:
        for wanted in cases:
            sides = [(at, runners[at][it.suite], it) for at, it in enumerate(wanted.sides) if it]
            started = time.monotonic()
            for _, runner, _ in sides if wanted.alone else ():
                runner.close()
            _pair(sides, timings[wanted.case.name])
            timings[wanted.case.name].seconds += time.monotonic() - started
            if time.monotonic() > deadline and not sides[-1][1].together:
                return
    finally:
        for runner in used:
            if runner.turns > 1:
                runner.close()


def _pair(sides: list[tuple[int, Runner[Any], Listed]], timing: Timing) -> None:
    turns: dict[int, list[list[float]]] = {side: [] for side, _, _ in sides}
    order = random.sample(sides, len(sides))
    side, runner, _ = order[0]
    try:
        for side, runner, case in order:  # noqa: B007 (the handler names the side)
            runner.prepare(case)
        enough = time.monotonic() + _CASE_SECONDS
        for _turn in range(min(one.turns for _, one, _ in sides)):
            for side, runner, case in order:
                turns[side].append(runner.sample(case))
            order.reverse()  # ABBA: a steady drift cancels.
            if time.monotonic() > enough:
                break
        for side, runner, _ in order:  # noqa: B007
            runner.release()
    except Refused as error:
        timing.trouble = Trouble(side, error.status, str(error), runner.close())
        for _, other, _ in sides:  # It may be in the middle of this case.
            other.close()
        if side != sides[-1][0]:  # Head may be broken too, which matters more.
            alone = Timing()
            _pair(sides[-1:], alone)
            timing.trouble = alone.trouble or timing.trouble
    else:
        timing.passes.append(list(turns.values()))
        timing.observations.append([runner.observations for _, runner, _ in sides])
