"""A round that profiles one case: in fresh processes, with the sides taking turns."""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import RoundReport, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import TIME, Metric
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers.stacks import SAMPLES, Profile
from benchfleet.agent.projects.attribution import Edit, Function, Sources, edits
from benchfleet.agent.projects.messages import Recipe
from benchfleet.agent.projects.round import open_round
from benchfleet.agent.suites.runner import Runner

MIN_PAIRS = 3  # Of sampled profiles. With fewer, nothing can stand clear of their spread.
TOO_SLOW = "it is too slow to profile in the time given (see: benchfleet explain --budget)"
_MOST_PAIRS = 20
_SAMPLING_SECONDS = 0.2  # In each process. More processes average out more than longer ones do.


@dataclass(frozen=True)
class ProfileRound:
    recipes: tuple[Recipe, ...]
    sides: tuple[SuiteCase, ...]
    metric: Metric
    seconds: float  # That it should take.
    limit: float  # The seconds that it may take to reach MIN_PAIRS.


@dataclass(frozen=True)
class Profiles:
    pairs: Sequence[Sequence[Profile]] = ()  # For each pair, each side's.
    edits: Mapping[Function, Edit] = field(default_factory=dict)
    failure: str | None = None


def profile_round(node: NodeSettings, request: ProfileRound) -> RoundReport[Profiles]:
    with open_round(node, request.recipes) as current:
        current.build()
        own = zip(current.runners, request.sides, strict=True)
        try:
            pairs = _profile_pairs([(side[case.suite], case) for side, case in own], request)
        except Refused as error:
            return current.report(Profiles(failure=str(error)))
        trees = current.trees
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


def _profile_pairs(
    sides: Sequence[tuple[Runner[Any], SuiteCase]], request: ProfileRound
) -> list[list[Profile]]:
    """Take pairs while the time lasts. Their number never depends on what they show."""
    started, pairs = time.monotonic(), list[list[Profile]]()
    deadline, order = started + request.limit, random.sample(range(len(sides)), len(sides))
    while True:
        try:
            pairs.append(_profile_pair(sides, order, request.metric, deadline))
        except Refused as error:
            if error.status != Status.TIMEOUT or time.monotonic() < deadline:
                raise
            if pairs:
                return pairs
            raise Refused(Status.TIMEOUT, TOO_SLOW) from None
        order.reverse()
        after_next = (time.monotonic() - started) * (len(pairs) + 1) / len(pairs)
        # Counts and bytes come out the same each time, so more pairs would add nothing.
        most = _MOST_PAIRS if pairs[0][0].weighs == SAMPLES else 1
        allowed = request.limit if len(pairs) < MIN_PAIRS and sides[1:] else request.seconds
        if len(pairs) >= most or after_next > allowed:
            return pairs


def _profile_pair(
    sides: Sequence[tuple[Runner[Any], SuiteCase]],
    order: Sequence[int],
    metric: Metric,
    deadline: float,
) -> list[Profile]:
    seed, profiles = random.randrange(1 << 32), {}
    for side in order:
        runner, case = sides[side]
        runner.timeout = min(runner.timeout, max(1, deadline - time.monotonic()))
        runner.begin_replicate([case], seed, TIME)
        profiles[side] = runner.profile(case, metric, _SAMPLING_SECONDS)
        runner.close()
    return [profiles[side] for side in range(len(sides))]
