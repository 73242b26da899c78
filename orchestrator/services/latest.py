"""The results that stand for each machine, wherever machines are shown or compared."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from statistics import geometric_mean
from typing import Any

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.analysis.ranked_cases import code_of
from benchfleet.orchestrator.fleet import selector
from benchfleet.orchestrator.model.checks import CHECKS
from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.verdicts import CaseVerdict
from benchfleet.orchestrator.model.wording import counted, quantity
from benchfleet.orchestrator.store import nodes, results, shared_revisions
from benchfleet.orchestrator.store.database import Transaction


def matching_nodes(transaction: Transaction, on: str) -> list[str] | None:
    """Return the names of the nodes that a selector takes in; or None, for all, if it is empty."""
    return (
        [node.name for node in selector.choose(on, nodes.list_nodes(transaction))] if on else None
    )


def of_nodes(
    transaction: Transaction,
    names: Collection[str] | None = None,
    patterns: Sequence[str] = (),
    metrics: Sequence[str] = (),
    project: str | None = None,
) -> list[Result]:
    """Return each case's latest result on each node's present cpu, and on its last device.

    Those of checks are many, and rank no machine, so they come only by their project's name.
    """
    by_node, but = defaultdict(list), None if project else CHECKS
    where: dict[str, Any] = {"nodes": names, "project": project, "but_project": but}
    for result in results.find(transaction, patterns, metrics, **where):
        by_node[result.node].append(result)
    latest = {
        (node.name, result.project, result.title): result
        for node in nodes.list_nodes(transaction)
        for result in _on_present_cpu(node, by_node[node.name])
    }
    return list(latest.values())


def _on_present_cpu(node: Node, found: Sequence[Result]) -> list[Result]:
    """Leave out the results of a cpu that the node no longer has.

    Two tools' files may describe one cpu differently. So on a node that was never probed, a cpu
    is gone only once a case of its has run on the present one.
    """
    repeated = {(result.project, result.title) for result in found if result.cpu == node.cpu}
    gone = {row.cpu for row in found if node.seen_at or (row.project, row.title) in repeated}
    return [result for result in found if result.cpu in (None, node.cpu) or result.cpu not in gone]


def of_pair(
    transaction: Transaction,
    names: tuple[str, str],
    patterns: Sequence[str],
    metrics: Sequence[str],
    project: str | None = None,
) -> list[list[Result]]:
    """Return two nodes' results, with each case at the latest revision that both have measured."""
    for name in names:
        if not nodes.list_nodes(transaction, name):
            raise BadInput(f'there is no node "{name}" (see: benchfleet nodes)')
    latest = of_nodes(transaction, names, patterns, metrics, project)
    aligned = by_record(shared_revisions.align(transaction, latest))
    sides = [[result for result in aligned if result.node == name] for name in names]
    for name, side in zip(names, sides, strict=True):
        if not side:
            which = "results that match" if patterns else "such results"
            raise NothingToCompare(f"node {name} has no {which}{f' in {project}' * bool(project)}")
    return sides


def by_record(found: Iterable[Result]) -> list[Result]:
    """Sort results so that each node's last is its latest with a record of its environment."""
    return sorted(found, key=lambda result: (result.environment is not None, result.measured_at))


def pair_differences(old: Sequence[Result], new: Sequence[Result]) -> list[str]:
    """Return lines on the revisions and the cores with which two nodes ran the same cases."""
    before = {(result.project, result.title): result for result in old}
    revisions, cores = Counter[tuple[str, str]](), set[tuple[int, int]]()
    for result in new:
        if other := before.get((result.project, result.title)):
            if code_of(other) != code_of(result):
                revisions[code_name(other), code_name(result)] += 1
            if other.threads and result.threads and result.params.get("threads") == "all":
                cores.add((other.threads, result.threads))
    lines = [
        f"revision: {first} → {second}, in {counted(count, 'case')}"
        for (first, second), count in revisions.items()
    ]
    unlike = (pair for pair in sorted(cores) if pair[0] != pair[1])
    return lines + [f"cores used by threads=all: {first} → {second}" for first, second in unlike]


def with_clocks(
    cases: Sequence[CaseVerdict], old: Sequence[Result], new: Sequence[Result]
) -> tuple[list[CaseVerdict], list[str]]:
    """Return two nodes' verdicts with their changes in cycles, and a line on the clock's part."""
    before, after = (
        {(row.project, row.title): row.clock_hz for row in side} for side in (old, new)
    )
    found, figures = [], []
    for case in cases:
        first, second = (side.get((case.project or "", case.title)) for side in (before, after))
        if first and second and case.change is not None and case.change > -1:
            case = replace(case, cycles_change=(1 + case.change) * second / first - 1)
            figures.append((first, second, 1 + (case.change or 0)))
        found.append(case)
    if not figures:
        return found, []
    first, second, time = map(geometric_mean, zip(*figures, strict=True))
    return found, [
        f"clock: {quantity(first, 'Hz')} → {quantity(second, 'Hz')}. Over "
        f"{counted(len(figures), 'case')}, the time is {time - 1:+z.1%}: the clock gives "
        f"{first / second - 1:+z.1%}, and the cycles {time * second / first - 1:+z.1%}"
    ]


def code_name(result: Result) -> str:
    return (short_revision(result.revision) or "none") + " with changes" * result.dirty
