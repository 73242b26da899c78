"""A round that profiles one case: in pairs of fresh processes, side by side where it can."""

import random
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import RoundReport, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import TIME, Metric
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers.stacks import SAMPLES, USUAL_SECONDS, Profile
from benchfleet.agent.projects import level_checks
from benchfleet.agent.projects.attribution import Edit, Function, Sources, edits
from benchfleet.agent.projects.messages import Recipe
from benchfleet.agent.projects.round import OpenRound, open_round

MIN_PAIRS = 3  # Of sampled profiles, to show how far they vary.
MOST_PAIRS = 20
TOO_SLOW = "it is too slow to profile in the time given (see: benchfleet explain --budget)"


@dataclass(frozen=True)
class Habits:
    """What a gate has learnt of a case, by which it can be profiled sooner."""

    call_seconds: tuple[float, float] = (0, 0)  # On base, and on head.
    shares_machine: bool = False  # It has run in lanes, and took the same time there.
    first_call_is_typical: bool = False


@dataclass(frozen=True)
class ProfileRound:
    recipes: tuple[Recipe, ...]
    sides: tuple[SuiteCase, ...]
    metric: Metric
    seconds: float  # That it should take.
    limit: float  # The seconds that it may take to reach `fewest_pairs`.
    fewest_pairs: int = MIN_PAIRS
    most_pairs: int = MOST_PAIRS
    habits: Habits = field(default_factory=Habits)


@dataclass(frozen=True)
class Profiles:
    pairs: Sequence[Sequence[Profile]] = ()  # For each pair, each side's.
    edits: Mapping[Function, Edit] = field(default_factory=dict)
    failure: str | None = None


def profile_round(node: NodeSettings, request: ProfileRound) -> RoundReport[Profiles]:
    with open_round(node, request.recipes) as current:
        current.build()
        try:
            pairs = _profile_pairs(current, request)
        except Refused as error:
            return current.report(Profiles(failure=str(error)))
        trees = [side[request.sides[-1].variant] for side in current.trees]
        others = trees[::-1] if trees[1:] else [None]
        sources = [Sources(tree, other) for tree, other in zip(trees, others, strict=True)]
        pairs = [list(map(Sources.attribute, sources, pair)) for pair in pairs]
        frames = dict.fromkeys(
            frame for pair in pairs for stack in pair[-1].stacks for frame in stack
        )
        base = sources[0] if sources[1:] else None
        if base:
            pairs = [[base.with_lines_of(sources[1], old), new] for old, new in pairs]
        return current.report(Profiles(pairs, edits(frames, sources[-1], base)))


def _profile_pairs(current: OpenRound, request: ProfileRound) -> list[list[Profile]]:
    """Take pairs while the time lasts. Their number never depends on what they show."""
    if max(request.habits.call_seconds) > request.limit:
        raise Refused(Status.TIMEOUT, TOO_SLOW)
    for runners, case in zip(current.runners, request.sides, strict=True):
        if objection := level_checks.why_not(runners[case.runner], case):
            raise Refused(Status.SKIPPED, objection.reason)
    started, pairs = time.monotonic(), list[list[Profile]]()
    deadline = started + request.limit
    sides = _Sides(current, request, deadline)
    while True:
        try:
            pairs.append(sides.profile())
        except Refused as error:
            if error.status != Status.TIMEOUT or time.monotonic() < deadline:
                raise
            if pairs:
                return pairs
            raise Refused(Status.TIMEOUT, TOO_SLOW) from None
        after_next = (time.monotonic() - started) * (len(pairs) + 1) / len(pairs)
        # Counts and bytes come out the same each time, so more pairs would add nothing.
        most = request.most_pairs if pairs[0][0].weighs == SAMPLES else 1
        allowed = request.limit if len(pairs) < request.fewest_pairs else request.seconds
        if len(pairs) >= most or after_next > allowed:
            return pairs


class _Sides:
    """Profiles each side once: all at once, in a lane each, or else in alternating order."""

    def __init__(self, current: OpenRound, request: ProfileRound, deadline: float) -> None:
        self._current, self._request, self._deadline = current, request, deadline
        count = len(request.sides)
        self._order = random.sample(range(count), count)
        self._in_lanes = request.habits.shares_machine and len(current.lanes) >= count

    def profile(self) -> list[Profile]:
        take = partial(self._profile_side, seed=random.randrange(1 << 32))
        if self._in_lanes:
            try:
                with ThreadPoolExecutor(len(self._order)) as threads:
                    return list(threads.map(take, sorted(self._order)))
            except Refused:
                if time.monotonic() >= self._deadline:
                    raise
                self._in_lanes = False  # It may have failed only for having a neighbour.
        self._order.reverse()
        profiles = {side: take(side) for side in self._order}
        return [profiles[side] for side in sorted(profiles)]

    def _profile_side(self, side: int, seed: int) -> Profile:
        request, lane = self._request, side if self._in_lanes else 0
        case, habits = request.sides[side], request.habits
        call_seconds = habits.call_seconds[side]
        runner = self._current.runners_by_lane[lane][side][case.runner]
        runner.keep_to(self._current.lanes[lane].cpu if self._in_lanes else None)
        runner.stop_at(self._deadline)
        runner.typical_first_call = call_seconds if habits.first_call_is_typical else 0
        runner.begin_replicate([case], seed, TIME)
        seconds = max(USUAL_SECONDS, call_seconds / 2)  # So that a slow case gets just one call.
        try:
            if runner.board:
                raise Refused(Status.SKIPPED, "a case on a target cannot be profiled")
            return runner.profile(case, request.metric, seconds)
        finally:
            runner.close()
