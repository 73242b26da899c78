"""A project's rounds, each alone on the host: one that builds and lists, and those that time."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.bench import describe, without_worker_facts
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.agent.measure.messages import Noise, RoundReport
from benchfleet.agent.measure.noise import NoiseWatch
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.names import MAX_NAME, storable, told_apart
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.config import FILE
from benchfleet.agent.projects.kinds import RUNNERS
from benchfleet.agent.projects.kinds.runner import Runner
from benchfleet.agent.projects.messages import Listed, Listing, ProjectRound, Timings
from benchfleet.agent.projects.passes import time_cases
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.projects.tree import BuildFailed, Tree

_SLACK = 120  # Seconds.


class _Round:
    def __init__(self, node: NodeSettings, request: ProjectRound) -> None:
        self._started, self._clock = time.time(), time.monotonic()
        self._machine, self._log = describe(node), ""
        self._trees = [Tree(node, self._machine, recipe) for recipe in request.recipes]
        self.runners: list[dict[str, Runner[Any]]] = [
            {suite.name: RUNNERS[suite.kind](tree, suite) for suite in tree.recipe.suites}
            for tree in self._trees
        ]

    def build(self) -> None:
        for tree in reversed(self._trees):  # Head is the likelier to fail.
            self._log += tree.build()

    def report(self, noise: Noise | None = None) -> RoundReport:
        seconds = time.monotonic() - self._clock
        facts = without_worker_facts(self._machine.environment) | self._trees[-1].tool_versions()
        return RoundReport(self._machine, (), noise, seconds, self._started, self._log, facts)


@contextmanager
def _round(node: NodeSettings, request: ProjectRound) -> Iterator[_Round]:
    if not node.allow_projects:
        raise BenchfleetError(f"{node.name} was not started with --allow-projects")
    with host_lock():
        current = _Round(node, request)
        try:
            yield current
        finally:
            for side in current.runners:
                for runner in side.values():
                    runner.close()


def build_and_list(node: NodeSettings, request: ProjectRound) -> Listing:
    with _round(node, request) as current:
        try:
            current.build()
        except BuildFailed as error:
            return Listing(current.report(), failure=str(error))
        sides = tuple(_list_side(side.values()) for side in current.runners)
        return Listing(current.report(), sides)


def _list_side(runners: Iterable[Runner[Any]]) -> tuple[Listed, ...]:
    """Return one revision's cases, each under a name of its own."""
    cases, built_in = [], dict[str, Listed]()
    for runner in runners:
        if runner.suite.kind == "built-in":  # Its names mean the same in every suite.
            built_in |= {case.name: case for case in _list_suite(runner)}
        else:
            cases += _list_suite(runner)
    cases += built_in.values()
    names = told_apart([storable(case.name)[:MAX_NAME] for case in cases])
    return tuple(replace(case, name=name) for case, name in zip(cases, names, strict=True))


def _list_suite(runner: Runner[Any]) -> list[Listed]:
    try:
        found = runner.cases() or [runner.skipped("", "the suite has no case on this node")]
    except Refused as error:
        found = [runner.unlisted("", error)]
    runner.close()
    settings = runner.suite.model_dump(include={"kind", "command", "env", "threads", "python"})
    own = {f"its suite in {FILE}": digest(repr(settings).encode())}
    return [replace(case, sources={**case.sources, **own}) for case in found]


def time_round(node: NodeSettings, request: ProjectRound) -> Timings:
    with _round(node, request) as current:
        current.build()
        watch = NoiseWatch(node.cpus)
        timings = time_cases(current.runners, request.cases, request.seconds)
        for side in current.runners:  # Only an ended process's time counts as ours.
            for runner in side.values():
                runner.close()
        return Timings(current.report(watch.result()), timings)


def longest_round(request: ProjectRound) -> float:
    """Seconds after which a round is taken for stuck."""
    recipes = request.recipes
    builds = sum(recipe.build_timeout for recipe in recipes if recipe.archive)
    waits = [suite.timeout or recipe.case_timeout for recipe in recipes for suite in recipe.suites]
    hangs = (
        min(len(request.cases), 5) * 3 * max(waits, default=0) if request.cases else 5 * sum(waits)
    )
    return _SLACK + builds + hangs + min(request.seconds, 10 * len(request.cases))
