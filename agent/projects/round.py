"""A round has an experiment's variants built and ready, and the host to itself."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from benchfleet.agent.builds.toolchain import tool_versions
from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.experiment import Lane, run_experiment
from benchfleet.agent.engine.rules import StoppingRule
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.describe import describe, without_worker_facts
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.agent.measure.messages import Noise, RoundReport
from benchfleet.agent.measure.noise import NoiseWatch
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects.messages import Experiment, Recipe
from benchfleet.agent.projects.valgrind_checks import ValgrindChecks
from benchfleet.agent.suites import runner_for
from benchfleet.agent.suites.built_in import installed_kernels
from benchfleet.agent.suites.runner import Runner
from benchfleet.agent.targets.here import Here

_SLACK = 120  # Seconds that any round may take to start.
_HANGS = 5  # Cases that may hang in one round, before the round itself counts as stuck.
T = TypeVar("T")

Runners = Sequence[Mapping[str, Runner[Any]]]  # For each variant, by suite.


class OpenRound:
    def __init__(self, node: NodeSettings, recipes: Sequence[Recipe], fresh_gpus: bool) -> None:
        self._started, self._clock = time.time(), time.monotonic()
        self._machine, self._log = describe(node, fresh_gpus=fresh_gpus), ""
        self.facts: dict[str, str] = {}  # Of its results, beside the machine's and the tools'.
        target = Here(self._machine)
        self.trees = [Tree(node, self._machine, recipe, target) for recipe in recipes]
        self.runners_by_lane = [self._runners(lane) for lane in range(len(target.lanes()))]
        self.runners = self.runners_by_lane[0]
        self.lanes = list(map(Lane, target.lanes(), self.runners_by_lane))

    def _runners(self, lane: int) -> Runners:
        return [
            {suite.name: runner_for(suite.kind)(tree, suite, lane) for suite in tree.recipe.suites}
            for tree in self.trees
        ]

    def build(self) -> None:
        # Head is the likelier to fail.
        for tree, runners in zip(self.trees[::-1], self.runners[::-1], strict=True):
            self._log += "" if tree.recipe.snapshot is None else tree.build()
            self._log += "".join(runner.build() for runner in runners.values())

    def every_runner(self) -> list[Runner[Any]]:
        variants = (variant for variants in self.runners_by_lane for variant in variants)
        return [runner for variant in variants for runner in variant.values()]

    def close(self) -> None:
        for runner in self.every_runner():
            runner.close()

    def report(self, content: T, noise: Noise | None = None) -> RoundReport[T]:
        seconds = time.monotonic() - self._clock
        facts, head = dict(self._machine.environment), self.trees[-1]
        if head.recipe.snapshot is not None:
            facts = without_worker_facts(facts) | tool_versions(head)
        facts |= self.facts
        log = self._log + "".join(runner.log for runner in self.every_runner())
        return RoundReport(content, self._machine, noise, seconds, self._started, log, facts)


@contextmanager
def open_round(
    node: NodeSettings, recipes: Sequence[Recipe], *, fresh_gpus: bool = False
) -> Iterator[OpenRound]:
    is_project = any(recipe != installed_kernels(recipe.case_timeout) for recipe in recipes)
    if is_project and not node.allow_projects:
        raise BenchfleetError(f"{node.name} was not started with --allow-projects")
    with host_lock():
        current = OpenRound(node, recipes, fresh_gpus)
        try:
            yield current
        finally:
            current.close()


def time_round(node: NodeSettings, experiment: Experiment) -> RoundReport[StoppingRule]:
    """Run an experiment, and return its rule with what that has recorded."""
    on_gpu = any(request.case.on_gpu for request in experiment.rule.cases)
    with open_round(node, experiment.recipes, fresh_gpus=on_gpu) as current:
        current.build()
        watch, checked = NoiseWatch(node.cpus), ValgrindChecks(experiment.rule, current.runners)
        run_experiment(checked, current.lanes)
        current.close()  # Only an ended process's time counts as ours.
        current.facts |= checked.facts
        signs = [case for runner in current.every_runner() for case in runner.signs]
        return current.report(experiment.rule, watch.result(signs))


def longest_round(experiment: Experiment) -> float:
    """Return the seconds after which a round is taken for stuck."""
    recipes, rule = experiment.recipes, experiment.rule
    builds = sum(recipe.build_timeout for recipe in recipes if recipe.archive)
    waits = [suite.timeout or recipe.case_timeout for recipe in recipes for suite in recipe.suites]
    # A case that hangs on base is tried on head alone too, so it can take three timeouts.
    extras = sorted(request.case.extra_seconds for request in rule.cases)[-_HANGS:]
    timing = 3 * sum(max(waits, default=0) + extra for extra in extras)
    return _SLACK + builds + (timing if rule.cases else _HANGS * sum(waits)) + rule.seconds
