"""A round has an experiment's variants built and ready, and the host to itself."""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, TypeVar

from benchfleet.agent.boards.board import COOLING_SECONDS, REBOOT_SECONDS, Board, board_of
from benchfleet.agent.boards.lane import BoardLane
from benchfleet.agent.boards.mirror import Mirror
from benchfleet.agent.boards.noise import BoardNoiseWatch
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
from benchfleet.agent.projects.config import InterpretedSuite, Suite
from benchfleet.agent.projects.level_checks import LevelChecks
from benchfleet.agent.projects.messages import Experiment, NamedVariant, Recipe
from benchfleet.agent.projects.valgrind_checks import ValgrindChecks
from benchfleet.agent.setups import ending
from benchfleet.agent.suites import runner_for
from benchfleet.agent.suites.built_in import installed_kernels
from benchfleet.agent.suites.runner import Runner
from benchfleet.agent.targets import Target
from benchfleet.agent.targets.at_level import at_level
from benchfleet.agent.targets.here import Here
from benchfleet.agent.targets.on_board import OnBoard
from benchfleet.kernels.vector.target import Unsupported

_SLACK = 120 + REBOOT_SECONDS + COOLING_SECONDS  # Seconds that any round may take to start.
_HANGS = 5  # Cases that may hang in one round, before the round itself counts as stuck.
T = TypeVar("T")

Runners = Sequence[Mapping[str, Runner[Any]]]  # For each side, by a case's `runner`.


class OpenRound:
    def __init__(
        self, node: NodeSettings, recipes: Sequence[Recipe], fresh_gpus: bool, board: Board | None
    ) -> None:
        self._started, self._clock = time.time(), time.monotonic()
        self._machine = board.machine if board else describe(node, fresh_gpus=fresh_gpus)
        self.board, self._log = board, ""
        self.facts: dict[str, str] = {}  # Of its results, beside the machine's and the tools'.
        self._targets: dict[str, Target] = {"": (here := Here(self._machine))}  # By level.
        self.unset: dict[str, str] = {}  # Each level that cannot be set, with the reason.
        for level in dict.fromkeys(level for recipe in recipes for level in recipe.levels if level):
            try:
                if board:
                    raise Unsupported("a target's features cannot be hidden")
                self._targets[level] = at_level(self._machine, level)
            except Unsupported as reason:
                self.unset[level] = str(reason)
        self.trees = [  # For each side, by the name of the variant.
            {variant.name: self._tree(node, recipe, variant) for variant in recipe.variants}
            for recipe in recipes
        ]
        cpus = here.lanes()[: 1 if board else None]
        self.runners_by_lane = [self._runners(lane) for lane in range(len(cpus))]
        self.runners = self.runners_by_lane[0]
        self.lanes = list(map(Lane, cpus, self.runners_by_lane))
        if board:
            self.lanes = [BoardLane(cpus[0], self.runners, board)]

    def _tree(self, node: NodeSettings, recipe: Recipe, variant: NamedVariant) -> Tree:
        if python := variant.python:
            found = shutil.which(python, path=node.variables.get("PATH"))
            node = replace(node, project_python=found or python)
        tree = Tree(node, self._machine, recipe.as_variant(variant))
        return tree.on(OnBoard(self.board, tree, Mirror(self.board, tree))) if self.board else tree

    def _runners(self, lane: int) -> Runners:
        return [
            {
                suite.name + ending(variant, level): runner_for(suite.kind)(
                    tree if self.board else tree.on(self._targets[level]),
                    suite,
                    lane * len(self.trees) + side,
                )
                for variant, tree in trees.items()
                for suite in tree.recipe.suites
                for level in self._levels_of(suite, tree)
            }
            for side, trees in enumerate(self.trees)
        ]

    def _levels_of(self, suite: Suite, tree: Tree) -> list[str]:
        if suite.kind == "built-in":  # Each of its cases names the level that it is compiled for.
            return [""]
        return [level for level in tree.recipe.levels if level not in self.unset]

    def build(self) -> None:
        with self.board.host_lock(for_build=True) if self.board else nullcontext():
            # Head is the likelier to fail.
            for trees, runners in zip(self.trees[::-1], self.runners[::-1], strict=True):
                for tree in trees.values():
                    self._log += "" if tree.recipe.snapshot is None else tree.build()
                self._log += "".join(runner.build() for runner in runners.values())

    def every_runner(self) -> list[Runner[Any]]:
        sides = (side for sides in self.runners_by_lane for side in sides)
        return [runner for side in sides for runner in side.values()]

    def close(self) -> None:
        for runner in self.every_runner():
            runner.close()

    def report(self, content: T, noise: Noise | None = None) -> RoundReport[T]:
        seconds = time.monotonic() - self._clock
        of_variants = {name: self._environment(tree) for name, tree in self.trees[-1].items()}
        facts = next(iter(of_variants.values()), None)
        log = self._log + "".join(runner.log for runner in self.every_runner())
        log += self.board.log() if self.board else ""
        when = seconds, self._started
        return RoundReport(content, self._machine, noise, *when, log, facts, of_variants)

    def _environment(self, tree: Tree) -> dict[str, str]:
        facts = dict(self._machine.environment)
        if tree.recipe.snapshot is not None:
            facts = without_worker_facts(facts) | tool_versions(tree)
            in_python = [
                suite for suite in tree.recipe.suites if isinstance(suite, InterpretedSuite)
            ]
            if self.board and in_python and (version := self.board.python):
                facts |= {
                    f"{suite.name}/python": version for suite in in_python if not suite.python
                }
        return facts | self.facts


@contextmanager
def open_round(
    node: NodeSettings, recipes: Sequence[Recipe], *, fresh_gpus: bool = False
) -> Iterator[OpenRound]:
    is_project = any(recipe != installed_kernels(recipe.case_timeout) for recipe in recipes)
    if is_project and not node.allow_projects:
        raise BenchfleetError(f"{node.name} was not started with --allow-projects")
    board = board_of(node, REBOOT_SECONDS) if node.target else None
    with board.held() if board else host_lock():
        current = OpenRound(node, recipes, fresh_gpus, board)
        try:
            yield current
        finally:
            current.close()


def time_round(node: NodeSettings, experiment: Experiment) -> RoundReport[StoppingRule]:
    """Run an experiment, and return its rule with what that has recorded."""
    on_gpu = any(request.case.on_gpu for request in experiment.rule.cases)
    with open_round(node, experiment.recipes, fresh_gpus=on_gpu) as current:
        current.build()
        if lost := {request.case.isa for request in experiment.rule.cases} & current.unset.keys():
            raise BenchfleetError(f"{min(lost)} can no longer be set: {current.unset[min(lost)]}")
        checked = ValgrindChecks(LevelChecks(experiment.rule, current.runners), current.runners)
        watch = BoardNoiseWatch(current.board) if current.board else NoiseWatch(node.cpus)
        run_experiment(checked, current.lanes)
        current.close()  # Only an ended process's time counts as ours.
        current.facts |= checked.facts
        signs = [case for runner in current.every_runner() for case in runner.signs]
        return current.report(experiment.rule, watch.result(signs))


def longest_round(experiment: Experiment) -> float:
    """Return the seconds after which a round is taken for stuck."""
    recipes, rule = experiment.recipes, experiment.rule
    builds = sum(
        recipe.build_timeout * len(recipe.variants) for recipe in recipes if recipe.archive
    )
    waits = [
        suite.timeout or recipe.case_timeout
        for recipe in recipes
        for suite in recipe.suites * len(recipe.variants) * len(recipe.levels)
    ]
    # A case that hangs on base is tried on head alone too, so it can take three timeouts.
    extras = sorted(request.case.extra_seconds for request in rule.cases)[-_HANGS:]
    timing = 3 * sum(max(waits, default=0) + extra for extra in extras)
    return _SLACK + builds + (timing if rule.cases else _HANGS * sum(waits)) + rule.seconds
