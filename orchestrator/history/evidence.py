"""Gathers what each node saw of an alert, for `analysis.causes` to read."""

import math
from bisect import bisect_left, bisect_right
from functools import cache, partial
from statistics import median

from benchfleet.orchestrator.analysis.causes import Cause, Witness, differences, explain
from benchfleet.orchestrator.store import histories, nodes, timeline
from benchfleet.orchestrator.store.alerts import CPU, AlertRecord, ChangeRecord
from benchfleet.orchestrator.store.database import Transaction
from benchfleet.orchestrator.store.histories import History

_SIDE = 5  # Results on each side, that tell whether a node moved.
_NEARBY = 30  # Results, among which those usually are.


def cause_of(transaction: Transaction, alert: AlertRecord) -> Cause:
    if not alert.changes:
        return explain([], new_revision=False)
    worst = alert.changes[0]
    if alert.kind == CPU:
        (old,) = histories.list_series(transaction, ids=[worst.before.series])
        return Cause("cpu", f"{worst.node} had {old.cpu_name}, and now has {worst.cpu_name}")
    features, hit = nodes.cpu_features(transaction), {it.node: it for it in reversed(alert.changes)}
    siblings = histories.series_of_case(transaction, worst.series)
    records = histories.list_series(
        transaction, ids=[*siblings, *(it.series for it in hit.values())]
    )
    spared = [it.id for it in records if it.node not in hit]
    until = timeline.time_after(transaction, worst.series, worst.after.time, _NEARBY // 3)
    nearby = histories.read(transaction, spared, _NEARBY, until)
    witnesses, facts = {}, cache(partial(nodes.environment, transaction))
    for series in records:
        if change := hit.get(series.node):
            seen = (
                (True, change.before.environment, change.after.environment)
                if change.series == series.id
                else None
            )
        else:
            seen = _seen(nearby[series.id], worst)
            # A node may have measured those revisions at quite another time.
            seen = seen or _seen(histories.read(transaction, [series.id])[series.id], worst)
        if seen:
            old_facts, new_facts = map(facts, seen[1:])
            kind = series.device or series.cpu  # For a GPU's case, its twins have that GPU.
            own = features.get(kind or "", frozenset())
            witnesses[series.node] = Witness(
                series.node, seen[0], kind, own, differences(old_facts, new_facts)
            )
    ordered = [witnesses[name] for name in sorted(witnesses)]
    return explain(ordered, new_revision=worst.before.revision != worst.after.revision)


def _seen(history: History, change: ChangeRecord) -> tuple[bool, int | None, int | None] | None:
    """Whether a node with no finding moved all the same, and its environments on each side.

    It may be too noisy for a finding of its own, which does not make it a node that was spared.
    """
    places = [history.place(at) for at in range(len(history.points))]
    before = history.points[: bisect_right(places, change.since)][-_SIDE:]
    after = history.points[bisect_left(places, change.until) :][:_SIDE]
    if not (before and after and change.size):
        return None
    moved = math.log(median(it.value for it in after) / median(it.value for it in before))
    return moved / math.log1p(change.size) > 0.5, before[-1].environment, after[0].environment
