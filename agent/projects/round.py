"""A project's rounds, each alone on the host: one that builds and lists, and those that time."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from benchfleet.agent.builds.toolchain import tool_versions
from benchfleet.agent.builds.tree import BuildFailed, Tree
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.measure.host_lock import host_lock
from benchfleet.agent.measure.kernel_runner import describe, without_worker_facts
from benchfleet.agent.measure.messages import Noise, RoundReport, Status
from benchfleet.agent.measure.noise import NoiseWatch
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.names import MAX_NAME, storable, told_apart
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import valgrind_level
from benchfleet.agent.projects import programs
from benchfleet.agent.projects.config import FILE
from benchfleet.agent.projects.deletions import mark_missing
from benchfleet.agent.projects.messages import (
    CaseRequest,
    CaseTiming,
    Failure,
    Listing,
    ProjectRound,
    SuiteCase,
)
from benchfleet.agent.projects.passes import Runners, time_cases
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.suites import RUNNERS
from benchfleet.agent.suites.runner import Runner

_SLACK = 120  # Seconds that any round may take to start.
_HANGS = 5  # Cases that may hang in one round, before the round itself counts as stuck.
_DEFINING = {"kind", "command", "prepare", "env", "threads", "python"}  # Keys of a suite.
T = TypeVar("T")


class OpenRound:
    def __init__(self, node: NodeSettings, request: ProjectRound) -> None:
        self._started, self._clock = time.time(), time.monotonic()
        self._machine, self._log = describe(node), ""
        self.facts: dict[str, str] = {}  # Of its results, beside the machine's and the tools'.
        self.trees = [Tree(node, self._machine, recipe) for recipe in request.recipes]
        self.runners: list[dict[str, Runner[Any]]] = [
            {suite.name: RUNNERS[suite.kind](tree, suite) for suite in tree.recipe.suites}
            for tree in self.trees
        ]

    @cached_property
    def valgrind_level(self) -> valgrind_level.Level:
        return valgrind_level.of(self.trees[-1].node, self._machine)

    def build(self) -> None:
        # Head is the likelier to fail.
        for tree, runners in zip(self.trees[::-1], self.runners[::-1], strict=True):
            self._log += tree.build()
            self._log += "".join(runner.build() for runner in runners.values())

    def close(self) -> None:
        for side in self.runners:
            for runner in side.values():
                runner.close()

    def report(self, content: T, noise: Noise | None = None) -> RoundReport[T]:
        seconds = time.monotonic() - self._clock
        facts = without_worker_facts(self._machine.environment) | tool_versions(self.trees[-1])
        facts |= self.facts
        return RoundReport(content, self._machine, noise, seconds, self._started, self._log, facts)


@contextmanager
def open_round(node: NodeSettings, request: ProjectRound) -> Iterator[OpenRound]:
    if not node.allow_projects:
        raise BenchfleetError(f"{node.name} was not started with --allow-projects")
    with host_lock():
        current = OpenRound(node, request)
        try:
            yield current
        finally:
            current.close()


def build_and_list(node: NodeSettings, request: ProjectRound) -> RoundReport[Listing]:
    with open_round(node, request) as current:
        try:
            current.build()
        except BuildFailed as error:
            return current.report(Listing(failure=str(error)))
        sides = tuple(_list_side(side.values()) for side in current.runners)
        if sides[1:]:
            sides = (mark_missing(sides, current.trees), _with_notes(sides[1], current.runners))
        return current.report(Listing(sides))


def _with_notes(cases: Sequence[SuiteCase], runners: Runners) -> tuple[SuiteCase, ...]:
    """Return head's cases, with a note on those of a suite that the change was not built into."""
    base, head = runners
    notes = {
        suite: programs.unchanged_despite_edits(base[suite], head[suite])
        for suite in {case.suite for case in cases if case.status == Status.OK} & base.keys()
    }
    return tuple(replace(case, note=_joined(case.note, notes.get(case.suite))) for case in cases)


def _joined(*notes: str | None) -> str | None:
    return "; ".join(filter(None, notes)) or None


def _list_side(runners: Iterable[Runner[Any]]) -> tuple[SuiteCase, ...]:
    """Return one revision's cases, each under a name of its own."""
    cases, built_in = [], dict[str, SuiteCase]()
    for runner in runners:
        if runner.suite.kind == "built-in":  # Its names mean the same in every suite.
            built_in |= {case.name: case for case in _list_suite(runner)}
        else:
            cases += _list_suite(runner)
    cases += built_in.values()
    names = told_apart([storable(case.name)[:MAX_NAME] for case in cases])
    return tuple(replace(case, name=name) for case, name in zip(cases, names, strict=True))


def _list_suite(runner: Runner[Any]) -> list[SuiteCase]:
    try:
        found = runner.cases() or [runner.skipped("", "the suite has no case on this node")]
        found = _with_metrics(found, runner)
    except Refused as error:
        found = [runner.unlisted("", error)]
    runner.close()
    settings = runner.suite.model_dump(include=_DEFINING)
    own = {f"its suite in {FILE}": digest(repr(settings).encode())}
    return [replace(case, sources={**case.sources, **own}) for case in found]


def _with_metrics(cases: list[SuiteCase], runner: Runner[Any]) -> list[SuiteCase]:
    counters = runner.suite.counter_metrics()
    no_counters = None if runner.has_counters else "this kind of suite reports no counters"
    offers = runner.offers() | dict.fromkeys(counters, no_counters)
    further = [metric for metric, reason in offers.items() if not reason]
    lacking = {metric.short_name: reason for metric, reason in offers.items() if reason}
    asked = (*runner.suite.metrics, *(metric.short_name for metric in counters))
    return [
        replace(
            case,
            metrics=(runner.suite.directed(case.name, case.metrics[0]), *further),
            configured=asked,
            lacking=lacking,
            watch_mean=runner.watches_mean(case),
        )
        for case in cases
    ]


def time_round(node: NodeSettings, request: ProjectRound) -> RoundReport[list[CaseTiming]]:
    with open_round(node, request) as current:
        current.build()
        head = current.runners[-1]
        counted = [
            case for case in request.cases if head[case.case.suite].uses_valgrind(case.metric)
        ]
        refused = [
            CaseTiming(case, failure=Failure(len(case.sides) - 1, Status.SKIPPED, why, "", True))
            for case in counted
            if (why := _why_not_under_valgrind(case, current))
        ]
        left_out = {id(timing.request) for timing in refused}
        cases = [case for case in request.cases if id(case) not in left_out]
        watch = NoiseWatch(node.cpus)
        timings = time_cases(current.runners, cases, request.seconds)
        current.close()  # Only an ended process's time counts as ours.
        noise = watch.result()
        for timing in timings:
            if head[timing.request.case.suite].uses_valgrind(timing.request.metric):
                _name_level(timing, current)
        return current.report([*refused, *timings], noise)


def _why_not_under_valgrind(request: CaseRequest, current: OpenRound) -> str | None:
    sides = zip(current.runners, request.sides, strict=True)
    runners = [runners[case.suite] for runners, case in sides if case]
    try:
        level = current.valgrind_level
        reason = (
            programs.hidden_from_valgrind(runners[0], runners[1], level) if runners[1:] else None
        )
    except Refused as error:
        reason = str(error)
    return reason and f"cannot measure {request.metric.short_name}: {reason}"


def _name_level(timing: CaseTiming, current: OpenRound) -> None:
    """Say in a case's counts which of the program's code paths they are of."""
    level = current.valgrind_level
    current.facts["valgrind"] = level.name
    timing.passes = [
        [replace(side, reason=_joined(side.reason, level.note)) for side in pair]
        for pair in timing.passes
    ]


def longest_round(request: ProjectRound) -> float:
    """Return the seconds after which a round is taken for stuck."""
    recipes = request.recipes
    builds = sum(recipe.build_timeout for recipe in recipes if recipe.archive)
    waits = [suite.timeout or recipe.case_timeout for recipe in recipes for suite in recipe.suites]
    # A case that hangs on base is tried on head alone too, so it can take three timeouts.
    timing = min(len(request.cases), _HANGS) * 3 * max(waits, default=0)
    hangs = timing if request.cases else _HANGS * sum(waits)
    return _SLACK + builds + hangs + min(request.seconds, sum(map(_usual_seconds, request.cases)))


def _usual_seconds(case: CaseRequest) -> float:
    """Return a generous time for one case. A further metric may run it under Valgrind."""
    return 10 if case.metric.is_first else 120
