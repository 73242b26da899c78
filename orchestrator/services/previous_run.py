"""Finds what a stored run should have measured, so that a gate can name what is missing."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import ALL
from benchfleet.orchestrator.analysis.unpaired import Histories, Side, earlier, is_of_the_same_code
from benchfleet.orchestrator.model.options import is_wanted
from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import Point, Result
from benchfleet.orchestrator.model.runs import IMPORT, Run
from benchfleet.orchestrator.store import results
from benchfleet.orchestrator.store.database import Transaction

Place = tuple[str, str, str]  # A project, a node, and the title of a case's metric.

_RUNS_TRIED = 10  # A case that has long been skipped leads back to an old run.


def place_of(result: Result) -> Place:
    return result.project, result.node, result.title


def previous_results(
    transaction: Transaction,
    run: Run,
    sides: Sequence[Side],
    histories: Histories,
    patterns: Sequence[str],
) -> dict[Place, Result]:
    """Return the previous run's results of what this one has measured, or should have."""
    newest = in_order(chain(*sides))[-1]
    pasts = [earlier(histories[side[0].series], side).points for side in sides]
    measured = {place_of(side[-1]) for side in sides}
    before = _of_counterpart(transaction, pasts, measured, patterns)
    if newest.revision and newest.in_history:  # A rerun must not pass by losing the same cases.
        older = [[point for point in past if point.revision != newest.revision] for past in pasts]
        of_older = _of_counterpart(transaction, older, measured, patterns)
        before |= {place: old for place, old in of_older.items() if old.status == Status.OK}
    nodes = {(project, node) for project, node, _ in measured}
    due = {
        place
        for place, result in before.items()
        if (result.project, result.node) in nodes and _is_due(run, result)
    }
    if due - measured and newest.revision and not newest.dirty:
        due -= _in_other_shards(transaction, newest.revision, measured, patterns)
    return {place: result for place, result in before.items() if place in due or place in measured}


def _of_counterpart(
    transaction: Transaction,
    pasts: Sequence[Sequence[Point]],
    measured: set[Place],
    patterns: Sequence[str],
) -> dict[Place, Result]:
    """Return the results of the recent run that had the most of these cases.

    The very last run may be another shard of the suite, with only a case or two in common.
    """
    newest_first = sorted({past[-1].run for past in pasts if past}, reverse=True)
    candidates = (_last_results(transaction, run, patterns) for run in newest_first[:_RUNS_TRIED])
    return max(candidates, key=lambda found: len(measured & found.keys()), default={})


def _last_results(
    transaction: Transaction, run: int, patterns: Sequence[str]
) -> dict[Place, Result]:
    found = results.find(transaction, patterns, [ALL], run=run)
    latest = {result.node: result for result in in_order(found)}
    return {
        place_of(result): result
        for result in found
        if is_of_the_same_code(result, latest[result.node])
    }


def _is_due(run: Run, result: Result) -> bool:
    """Return whether a run asked for an earlier result's case and metric."""
    if run.kind == IMPORT:  # A file has no way to ask for a part.
        return True
    asked = run.request
    usual_metrics = asked.get("sources") and not asked.get("metrics") and result.metric.is_first
    return bool(usual_metrics) and is_wanted(asked.get("patterns", ()), result.case)


def _in_other_shards(
    transaction: Transaction, revision: str, measured: set[Place], patterns: Sequence[str]
) -> set[Place]:
    """Return what a revision's other shards measured. One with most of these is a rerun."""
    by_run = defaultdict[int, set[Place]](set)
    for result in results.find(transaction, patterns, [ALL], revision=revision):
        if result.status == Status.OK:
            by_run[result.run].add(place_of(result))
    shards = (places for places in by_run.values() if 2 * len(places & measured) <= len(measured))
    return set().union(*shards)
