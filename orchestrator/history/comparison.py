"""Compares the stored results of two nodes, revisions or runs."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.errors import BadInput, NothingToCompare
from benchfleet.agent.names import is_hash
from benchfleet.orchestrator.analysis.causes import describe, differences
from benchfleet.orchestrator.analysis.intervals import (
    RECENT,
    Habit,
    Verdict,
    interval,
    judge,
)
from benchfleet.orchestrator.analysis.speeds import work_depends_on_machine
from benchfleet.orchestrator.history.judged import (
    Comparison,
    Judged,
    Side,
    grouped,
    median_error,
    other_hardware,
    too_little,
    unjudged,
    unusable,
    values,
)
from benchfleet.orchestrator.records import ResultRecord
from benchfleet.orchestrator.store import histories, nodes, results, runs
from benchfleet.orchestrator.store.database import Transaction

_LEAST_RUN_NOISE = 0.01
_BETWEEN_RUNS = 2  # Runs differ by more than the processes of one run do.


def compare(
    transaction: Transaction,
    what: str,
    names: tuple[str, str],
    patterns: Sequence[str],
    threshold: float,
    only_nodes: Sequence[str] | None = None,
) -> Comparison:
    """`what` is nodes, revisions or runs. Only nodes are compared across CPUs."""
    old, new = (_side(transaction, what, name, patterns, only_nodes) for name in names)
    across = what == "nodes"

    def key(one: ResultRecord) -> Hashable:
        return (one.project, one.case) if across else one.series

    olds, news = grouped(old, key), grouped(new, key)
    pasts = histories.read(transaction, sorted({it.series for it in (*old, *new)}), RECENT)
    elsewhere = {(it.project, it.case, it.node): it for it in old if key(it) not in news}
    cases = []
    for name, after in news.items():
        if name in olds:
            cases.append(_paired(olds[name], after, pasts, threshold, across=across))
        elif other := elsewhere.pop((after[0].project, after[0].case, after[0].node), None):
            cases.append(unjudged(after[0], Verdict.UNMEASURED, other_hardware(other, after[0])))
        else:
            cases.append(unjudged(after[0], Verdict.NEW))
    cases += [unjudged(one, Verdict.REMOVED) for one in elsewhere.values()]
    if all(case.verdict in (Verdict.NEW, Verdict.REMOVED) for case in cases):
        hint = "" if across else " on one node; to compare machines, use `compare nodes`"
        raise NothingToCompare(f"{what} {names[0]} and {names[1]} have no case in common{hint}")
    notes = _differences(transaction, old, new, across=across)
    for name, side in zip(names, (old, new), strict=True):
        if what == "revisions" and side[0].revision != name and not is_hash(str(side[0].revision)):
            notes.insert(0, f'name: "{name}" is taken for the revision "{side[0].revision}"')
    unmatched = results.unmatched(patterns, [case.case for case in cases])
    left_out = dict.fromkeys(unmatched, "no case on either side matches this pattern")
    return Comparison(cases, notes, left_out=left_out)


def _side(
    transaction: Transaction,
    what: str,
    name: str,
    patterns: Sequence[str],
    on: Sequence[str] | None,
) -> Side:
    if what == "nodes":
        if name not in {node.name for node in nodes.list_nodes(transaction)}:
            raise BadInput(f'there is no node "{name}" (see: benchfleet nodes)')
        found = _on_present_hardware(results.find(transaction, patterns, nodes=[name]))
    elif what == "revisions":
        found = results.find(
            transaction, patterns, nodes=on, revision=results.full_revision(transaction, name)
        )
        clean = {one.series for one in found if one.in_history}
        found = [one for one in found if one.in_history or one.series not in clean]
    elif name.isdecimal() and len(name) < 12:
        found = results.find(
            transaction, patterns, nodes=on, run=runs.get(transaction, int(name)).id
        )
    else:
        raise BadInput(f'"{name}" is not a run\'s number (see: benchfleet runs list)')
    if not found:
        raise NothingToCompare(f"{what[:-1]} {name} has no results{' that match' * bool(patterns)}")
    return found


def _on_present_hardware(found: Side) -> list[ResultRecord]:
    """Of one node's results, oldest first. A cpu is gone once a case of its has run on another."""
    newest = {(one.project, one.case): one for one in found}
    gone = {one.cpu for one in found if one.cpu != newest[one.project, one.case].cpu}
    return [one for one in newest.values() if one.cpu == found[-1].cpu or one.cpu not in gone]


def _paired(
    old: Side, new: Side, pasts: dict[int, histories.History], threshold: float, *, across: bool
) -> Judged:
    if verdict := unusable(new, was_positive=bool(values(old))):
        return verdict
    if verdict := unusable(old):
        return unjudged(new[-1], Verdict.INCONCLUSIVE, f"on the first side, {verdict.reason}")
    shift = math.log(median(values(new))) - math.log(median(values(old)))
    if across and (old[-1].threads is None or old[-1].threads != new[-1].threads):
        before, after = old[-1].rates, new[-1].rates  # The work may grow with the threads.
        shared = [unit for unit in before if min(before[unit], after.get(unit, 0)) > 0]
        uneven = old[-1].threads != new[-1].threads or work_depends_on_machine(new[-1].case)
        if shared and uneven:
            shift = math.log(before[shared[0]] / after[shared[0]])
        elif work_depends_on_machine(new[-1].case):
            reason = "its work grows with the cores, and one side has no rate"
            return unjudged(new[-1], Verdict.INCONCLUSIVE, reason)
    judged = replace(unjudged(new[-1], Verdict.INCONCLUSIVE), change=math.expm1(min(shift, 700)))
    judged = replace(judged, base=median(values(old)), head=median(values(new)))
    noises = [_noise(side, pasts[side[-1].series]) for side in (old, new)]
    if not (noises[0] and noises[1]):
        count = min(len(pasts[side[-1].series].points) for side in (old, new))
        return replace(judged, reason=too_little(count))
    (first, freedom, note), (second, other_freedom, other_note) = noises[0], noises[1]
    low, high = interval(shift, math.hypot(first, second), min(freedom, other_freedom))
    outcome = judge(low, high, judged.better, threshold)
    return replace(judged, verdict=outcome, low=low, high=high, reason=note or other_note)


def _noise(side: Side, history: histories.History) -> tuple[float, int, str | None] | None:
    """The standard error of a side's median, its degrees of freedom, and a caveat."""
    if habit := Habit.of([point.value for point in history.points]):
        return habit.sigma * median_error(len(values(side))), habit.freedom, None
    if side[-1].rounds >= 3 and side[-1].spread is not None:
        sigma = max(
            _BETWEEN_RUNS * side[-1].spread * median_error(side[-1].rounds), _LEAST_RUN_NOISE
        )
        return sigma, side[-1].rounds - 1, "little history: noise taken from the run's own rounds"
    return None


def _differences(transaction: Transaction, old: Side, new: Side, *, across: bool) -> list[str]:
    features, lines = nodes.cpu_features(transaction), []
    before, after = ({"" if across else it.node: it for it in side} for side in (old, new))
    for node in sorted(before.keys() & after.keys()):
        a, b, where = before[node], after[node], f" on {node}" * bool(node)
        if across and a.revision != b.revision:
            lines.append(f"revision: {a.revision or 'none'} → {b.revision or 'none'}")
        if a.cpu != b.cpu:
            lines.append(f"cpu{where}: {a.cpu_name or 'unknown'} → {b.cpu_name or 'unknown'}")
        cards = [
            {it.device for it in side if it.device and node in ("", it.node)} for side in (old, new)
        ]
        if cards[0] != cards[1]:
            lines.append(
                f"gpu{where}: " + " → ".join(", ".join(sorted(it)) or "none" for it in cards)
            )
        had, has = (features.get(it.cpu or "", frozenset()) for it in (a, b))
        if had != has:
            signed = [
                *(f"+{it}" for it in sorted(has - had)),
                *(f"−{it}" for it in sorted(had - has)),
            ]
            lines.append(f"features{where}: {' '.join(signed)}")
        if changed := differences(
            *(nodes.environment(transaction, it.environment_id) for it in (a, b))
        ):
            lines.append(f"environment{where}: {describe(changed)}")
    return lines
