"""A project's first round, which builds each variant and lists its cases."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from typing import Any

from benchfleet.agent.builds.tree import BuildFailed
from benchfleet.agent.engine.experiment import Lane
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import RoundReport, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.names import MAX_NAME, storable, told_apart
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.projects import programs
from benchfleet.agent.projects.config import FILE
from benchfleet.agent.projects.deletions import mark_missing
from benchfleet.agent.projects.messages import Experiment, Listing
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.projects.round import OpenRound, Runners, open_round
from benchfleet.agent.suites.runner import Runner

_DEFINING = {"kind", "command", "prepare", "env", "threads", "python"}  # Keys of a suite.


def build_and_list(node: NodeSettings, experiment: Experiment) -> RoundReport[Listing]:
    with open_round(node, experiment.recipes) as current:
        try:
            current.build()
        except BuildFailed as error:
            return current.report(Listing(failure=str(error)))
        sides = _list_sides(current)
        if sides[1:]:
            sides = (mark_missing(sides, current.trees), _with_notes(sides[1], current.runners))
        return current.report(Listing(_without_filtered(sides)))


def _without_filtered(sides: Sequence[Sequence[SuiteCase]]) -> tuple[tuple[SuiteCase, ...], ...]:
    """Drop what a suite's filter leaves out, unless base times it: then head has to say why not."""
    on_base = {case.name for case in sides[0] if case.status == Status.OK}
    return tuple(
        tuple(case for case in side if not case.filtered or case.name in on_base) for side in sides
    )


def _list_sides(current: OpenRound) -> tuple[tuple[SuiteCase, ...], ...]:
    """List the variants side by side, unless that would run benchmarks, which may collide."""
    sides = [list(variant.values()) for variant in current.runners]
    if any(runner.listing_runs_cases for runners in sides for runner in runners):
        return tuple(map(_list_side, sides))

    def list_in(lane: Lane, runners: Sequence[Runner[Any]]) -> tuple[SuiteCase, ...]:
        lane.enter()
        for runner in runners:
            runner.keep_to(lane.cpu if runner.suite.threads == 1 else None)
        return _list_side(runners)

    with ThreadPoolExecutor(len(current.lanes)) as threads:
        return tuple(threads.map(list_in, cycle(current.lanes), sides))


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
    defining = {f"its suite in {FILE}": digest(repr(settings).encode())}
    return [replace(case, sources={**case.sources, **defining}) for case in found]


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
