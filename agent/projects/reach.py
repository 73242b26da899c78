"""A round that finds the cases which a change cannot reach, by running each once on head."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import RoundReport
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import TIME
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.changes import Changes, Unsure
from benchfleet.agent.projects.messages import Recipe
from benchfleet.agent.projects.round import open_round


@dataclass(frozen=True)
class ReachRound:
    recipes: tuple[Recipe, ...]
    cases: Sequence[SuiteCase]  # As head has them.
    seconds: float = 1e9  # After which it looks at no more of them.


@dataclass(frozen=True)
class Reach:
    unreached: Sequence[str] = ()
    doubt: str | None = None  # Why some cases, or all, were not looked at.


def reach_round(node: NodeSettings, request: ReachRound) -> RoundReport[Reach]:
    with open_round(node, request.recipes) as current:
        if node.target:
            return current.report(Reach(doubt="what a case runs on a target cannot be seen"))
        current.build()
        variants = {case.variant for case in request.cases}
        try:
            by_variant = {
                name: Changes(*(side[name] for side in current.trees)) for name in variants
            }
        except Unsure as reason:
            return current.report(Reach(doubt=str(reason)))
        unreached, deadline = list[str](), time.monotonic() + request.seconds
        every = sorted(request.cases, key=lambda case: case.runner)
        for key, members in groupby(every, lambda case: case.runner):
            (base, runner), cases = (side[key] for side in current.runners), list(members)
            changes = by_variant[cases[0].variant]
            if base.suite != runner.suite or runner.suite.kind == "built-in":
                continue
            runner.begin_replicate(cases, 0, TIME)
            changes.forget_reads()
            for case in cases:
                if time.monotonic() > deadline:
                    return current.report(Reach(unreached, "the time to look at them ran out"))
                try:
                    unreached += [] if runner.reaches(case, changes) else [case.name]
                except Refused:  # Measuring it will show what is wrong.
                    runner.close()
            runner.close()
        return current.report(Reach(unreached))
