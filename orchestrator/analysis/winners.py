"""From a ranking's pairs to ranks, and from each node's ranks to a winner for each CPU."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median

from benchfleet.agent.machine.features import FEATURES
from benchfleet.orchestrator.analysis.grouping import grouped
from benchfleet.orchestrator.analysis.paired import log_ratio_of
from benchfleet.orchestrator.analysis.pass_rules import may_be_much_worse
from benchfleet.orchestrator.model.rankings import Ranked, Winner
from benchfleet.orchestrator.model.verdicts import BASE, HEAD, Trial, Verdict
from benchfleet.orchestrator.model.wording import joined, natural_order

Features = Mapping[str | None, frozenset[str]]  # By cpu.


def ranks(rows: Sequence[Ranked], trials: Sequence[Trial], threshold: float) -> list[Ranked]:
    """Fill in the rows of one group on one node, each from its trial. The best come first.

    An entry shares the rank of the first of a tier, unless it is clearly worse by the threshold.
    """
    of_leader = [pair.figures[BASE] for trial in trials if trial.base for pair in trial.pairs]
    if not of_leader and any(map(is_open, trials)):  # A single timing chose the leader.
        trials = [replace(trial, pairs=()) for trial in trials]
    filled = [_with_figures(row, trial, of_leader) for row, trial in zip(rows, trials, strict=True)]
    verdicts = {trial.case: trial.verdict.verdict for trial in trials if trial.verdict}
    sides = {Verdict.IMPROVED: -1, Verdict.REGRESSED: 1}  # Of the leader.

    def side(row: Ranked) -> int:
        return sides.get(verdicts.get(row.case, Verdict.UNCHANGED), 0)

    ranked = [row for row in filled if row.rank]
    ranked.sort(key=lambda row: (side(row), _harms(row)[1], natural_order(row.entry)))
    result: list[Ranked] = []
    for number, row in enumerate(ranked, 1):
        first = next((other for other in result if other.rank == result[-1].rank), None)
        is_apart = first and side(row) and _harms(row)[0] - _harms(first)[2] > math.log1p(threshold)
        is_tie = first and side(first) == side(row) and not is_apart
        result.append(replace(row, rank=first.rank if first and is_tie else number))
    return [*result, *(row for row in filled if not row.rank)]


def is_open(trial: Trial) -> bool:
    """Return whether an entry was not measured enough to rank it, so that it may be the best."""
    if trial.failure:
        return trial.failure.unmeasured
    if case := trial.verdict:
        return case.verdict == Verdict.UNMEASURED or may_be_much_worse(case)
    return not trial.decided


def _with_figures(row: Ranked, trial: Trial, of_leader: Sequence[float]) -> Ranked:
    """Return a row whose rank is 1 if it can be ranked."""
    if failure := trial.failure:
        return replace(
            row, reason=joined(failure.status.broken and failure.status, failure.reason, by=": ")
        )
    if not trial.base and trial.pairs:
        value = median(of_leader) if of_leader else trial.level(HEAD)
        return replace(row, rank=1, change=0, low=0, high=0, value=value, reason=trial.warning)
    if not (case := trial.verdict):
        return replace(row, reason="the budget ran out before its turn")
    value = median(pair.figures[HEAD] for pair in trial.pairs)
    row = replace(
        row, change=case.change, low=case.low, high=case.high, value=value, pairs=case.pairs
    )
    return replace(
        row, rank=None if is_open(trial) else 1, reason=joined(case.reason, trial.warning) or None
    )


def _harms(row: Ranked) -> list[float]:
    """Return the least harm against the leader, the estimate, and the most, as logarithms."""
    changes = (row.low, row.change, row.high)
    return sorted(row.metric.harm(log_ratio_of(change or 0)) for change in changes)


def winners(entries: Sequence[Ranked], features: Features, chosen: str | None) -> list[Winner]:
    """Return a winner for each group and CPU. Of those that tie, it takes the one most CPUs can."""
    found = []
    for group, rows in grouped((row for row in entries if row.rank), lambda row: row.group).items():
        by_cpu = grouped(rows, lambda row: row.cpu)
        best = {cpu: _best_on(of_cpu) for cpu, of_cpu in by_cpu.items()}
        picks = _fewest_picks({cpu: names for cpu, (names, _) in best.items()}, rows, chosen)
        for cpu, of_cpu in by_cpu.items():
            (names, agreed), pick = best[cpu], picks[cpu]
            ours = [features[other] for other in picks if picks[other] == pick]
            others = [features[other] for other in picks if picks[other] != pick]
            ties, nodes = (
                [name for name in names if name != pick],
                sorted({row.node for row in of_cpu}),
            )
            where = group, cpu, of_cpu[0].cpu_name
            found.append(Winner(*where, pick, ties, nodes, *_separating(ours, others), agreed))
    return sorted(
        found, key=lambda row: (natural_order(row.group), row.cpu_name or "", row.cpu or "")
    )


def _best_on(rows: Sequence[Ranked]) -> tuple[list[str], bool]:
    """Return the entries that are first on all of a CPU's nodes; or else the best on average."""
    nodes, by_entry = {row.node for row in rows}, grouped(rows, lambda row: row.entry)
    firsts = [
        name for name in by_entry if sum(row.rank == 1 for row in by_entry[name]) == len(nodes)
    ]
    nearest = min(by_entry, key=lambda name: (-len(by_entry[name]), _mean_harm(by_entry[name])))
    return firsts or [nearest], bool(firsts)


def _mean_harm(rows: Sequence[Ranked]) -> float:
    return fmean(_harms(row)[1] for row in rows)


def _fewest_picks(
    candidates: Mapping[str | None, Sequence[str]], rows: Sequence[Ranked], chosen: str | None
) -> dict[str | None, str]:
    """Choose one entry for each CPU. The library's own pick is no kernel, so it comes last."""
    picks: dict[str | None, str] = {}
    firsts = grouped((row for row in rows if row.rank == 1), lambda row: row.entry)
    harms = {name: _mean_harm(of_entry) for name, of_entry in firsts.items()}
    while left := [cpu for cpu in candidates if cpu not in picks]:
        counts = Counter(name for cpu in left for name in candidates[cpu])
        pick = min(
            counts, key=lambda name: (name == chosen, -counts[name], harms.get(name, math.inf))
        )
        picks |= {cpu: pick for cpu in left if pick in candidates[cpu]}
    return picks


def _separating(
    ours: Sequence[Collection[str]], others: Sequence[Collection[str]]
) -> tuple[list[str], list[str], bool]:
    """Return features that our CPUs have, features that they lack, and whether that is enough."""
    shared = [
        (name, name in ours[0]) for name in FEATURES if len({name in cpu for cpu in ours}) == 1
    ]
    tests: list[tuple[str, bool]] = []
    while others:
        passing = {test: [cpu for cpu in others if (test[0] in cpu) == test[1]] for test in shared}
        best = min(shared, key=lambda test: (len(passing[test]), not test[1]), default=None)
        if not best or len(passing[best]) == len(others):
            break
        tests, others = [*tests, best], passing[best]
    has, lacks = ([name for name, is_had in tests if is_had == wanted] for wanted in (True, False))
    return has, lacks, not others
