"""A project's first round, which builds each variant and lists its cases."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle, product
from typing import Any

from benchfleet.agent.builds.tree import BuildFailed, Tree
from benchfleet.agent.engine.experiment import Lane
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import RoundReport, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.names import MAX_NAME, storable, told_apart
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects import changed_functions, level_checks, programs
from benchfleet.agent.projects.config import FILE
from benchfleet.agent.projects.deletions import mark_missing
from benchfleet.agent.projects.messages import Experiment, Listing, Recipe
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.projects.round import OpenRound, Runners, open_round
from benchfleet.agent.setups import ending
from benchfleet.agent.suites.offers import on_target
from benchfleet.agent.suites.runner import Runner

_DEFINING = {"kind", "command", "prepare", "env", "threads", "python"}  # Keys of a suite.


def build_and_list(node: NodeSettings, experiment: Experiment) -> RoundReport[Listing]:
    with open_round(node, experiment.recipes) as current:
        try:
            current.build()
        except BuildFailed as error:
            return current.report(Listing(failure=str(error)))
        # A case that is the same in several setups, as a built-in one may be, is listed once.
        sides: list[dict[str, SuiteCase]] = [{} for _ in experiment.recipes]
        for variant, level in _setups(experiment.recipes):
            for side, cases in zip(sides, _list_setup(current, variant, level), strict=True):
                side |= {case.name: case for case in cases if case.name not in side}
        listed = tuple(tuple(side.values()) for side in sides)
        trees = [next(iter(side.values())) for side in current.trees if side]
        has_edits = bool(trees[1:]) and not node.target and changed_functions.has_edits(*trees)
        return current.report(Listing(listed, has_edits=has_edits))


def _setups(recipes: Sequence[Recipe]) -> Iterable[tuple[str, str]]:
    variants = dict.fromkeys(variant.name for recipe in recipes for variant in recipe.variants)
    return product(variants, dict.fromkeys(["", *recipes[-1].levels]))


def _list_setup(current: OpenRound, variant: str, level: str) -> list[list[SuiteCase]]:
    """Return each side's cases in one variant and at one level, under their full names."""
    trees, suffix = [side.get(variant) for side in current.trees], ending(variant, level)
    runners = [
        {
            runner.suite.name: runner
            for key, runner in side.items()
            if key == runner.suite.name + suffix
        }
        for side in current.runners
    ]
    if reason := current.unset.get(level):
        sides: Sequence[Sequence[SuiteCase]] = [
            _not_at_level(tree, level, reason) for tree in trees
        ]
    else:
        sides = _list_sides(current.lanes, runners)
        if sides[1:] and all(trees):
            base = mark_missing(sides, list(filter(None, trees)))
            sides = base, _with_notes(sides[1], runners)
    return [
        [_in_setup(case, variant, level, of_side.get(case.suite)) for case in cases]
        for cases, of_side in zip(_without_filtered(sides), runners, strict=True)
    ]


def _not_at_level(tree: Tree | None, level: str, reason: str) -> list[SuiteCase]:
    suites = (
        [suite.name for suite in tree.recipe.suites if suite.kind != "built-in"] if tree else []
    )
    reason = f"the level {level} cannot be set: {reason}"
    return [
        SuiteCase(suite, suite, status=Status.SKIPPED, reason=reason, unmeasured=True)
        for suite in suites
    ]


def _in_setup(case: SuiteCase, variant: str, level: str, runner: Runner[Any] | None) -> SuiteCase:
    if runner and runner.suite.kind == "built-in":  # No variant's build has a part in it.
        return replace(case, variant=variant)
    suffix, used = (
        ending(variant, level),
        runner.lowered.level if runner and runner.lowered else None,
    )
    name = case.name[: MAX_NAME - len(suffix)] + suffix
    return replace(case, name=name, variant=variant, isa=level, level=used)


def _without_filtered(sides: Sequence[Sequence[SuiteCase]]) -> tuple[tuple[SuiteCase, ...], ...]:
    """Drop what a suite's filter leaves out, unless base times it: then head has to say why not."""
    on_base = {case.name for case in sides[0] if case.status == Status.OK}
    return tuple(
        tuple(case for case in side if not case.filtered or case.name in on_base) for side in sides
    )


def _list_sides(lanes: Sequence[Lane], by_side: Runners) -> tuple[tuple[SuiteCase, ...], ...]:
    """List all sides at once, unless that would run benchmarks, which may collide."""
    sides = [list(side.values()) for side in by_side]
    if any(runner.listing_runs_cases for runners in sides for runner in runners):
        return tuple(map(_list_side, sides))

    def list_in(lane: Lane, runners: Sequence[Runner[Any]]) -> tuple[SuiteCase, ...]:
        lane.enter()
        for runner in runners:
            runner.keep_to(lane.cpu if runner.suite.threads == 1 else None)
        return _list_side(runners)

    with ThreadPoolExecutor(len(lanes)) as threads:
        return tuple(threads.map(list_in, cycle(lanes), sides))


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
    if reason := level_checks.why_it_cannot_start(runner):
        return [runner.skipped("", reason)]
    try:
        found = runner.cases() or [runner.skipped("", "the suite has no case on this node")]
        found = _with_metrics(found, runner)
    except Refused as error:
        found = [runner.unlisted("", error)]
    runner.close()
    settings = runner.suite.model_dump(include=_DEFINING)
    defining = {f"its suite in {FILE}": digest(repr(settings).encode())}
    return [replace(case, sources={**case.sources, **defining}) for case in found]


def _with_metrics(cases: list[SuiteCase], runner: Runner[Any]) -> list[SuiteCase]:
    counters = runner.suite.counter_metrics()
    no_counters = None if runner.has_counters else "this kind of suite reports no counters"
    offers = runner.offers()
    if board := runner.board:
        can = {"can_count": runner.counts_under_qemu, "has_probes": runner.suite.kind != "built-in"}
        offers = on_target(offers, is_emulated=bool(board.emulator), **can)
    offers |= dict.fromkeys(counters, no_counters)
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
