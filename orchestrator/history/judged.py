"""The verdict on each case of a comparison, however it was made."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from benchfleet.agent.measure.messages import Status
from benchfleet.orchestrator.analysis.intervals import (
    ENOUGH_HISTORY,
    Verdict,
)
from benchfleet.orchestrator.records import ResultRecord
from benchfleet.orchestrator.store.histories import SeriesRecord

Side = Sequence[ResultRecord]


@dataclass(frozen=True)
class Judged:
    case: str
    suite: str
    node: str
    better: str
    verdict: Verdict
    change: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    cpu: str | None = None
    cpu_name: str | None = None
    unit: str = "s"
    base: float | None = None  # Each side's value.
    head: float | None = None
    # The rest are a paired gate's.
    threshold: float | None = None
    pairs: int | None = None
    allowed: bool = False
    basis: str = "samples"  # What its figures are of; or "first call", or "real time".
    edited: bool = False  # The benchmark itself differs between the sides.
    output: str = ""  # The end of what a broken case printed.


@dataclass(frozen=True)
class Comparison:
    cases: Sequence[Judged]
    differences: Sequence[str] = field(default=())
    title: str | None = None
    run: int | None = None  # A gate's.
    unfinished: str | None = None  # Why it did not get to its end.
    failed: bool = False
    unmatched: Sequence[str] = ()  # Patterns that took in no case.
    left_out: Mapping[str, str] = field(default_factory=dict)  # Suite or case → the reason.
    strict: bool = False  # An inconclusive case fails it.


def unjudged(one: ResultRecord, verdict: Verdict, reason: str | None = None) -> Judged:
    judged = Judged(one.case, one.suite, one.node, one.better, verdict, reason=reason)
    return replace(judged, cpu=one.cpu, cpu_name=one.cpu_name, unit=one.unit)


def grouped(
    side: Side, key: Callable[[ResultRecord], Hashable]
) -> dict[Hashable, list[ResultRecord]]:
    groups = defaultdict(list)
    for one in side:
        groups[key(one)].append(one)
    return groups


def other_hardware(old: SeriesRecord | ResultRecord, new: ResultRecord) -> str:
    """Why two series of one case and node are not compared."""
    sides = (it.cpu_name if old.cpu != new.cpu else it.device for it in (old, new))
    names = (name or "unknown hardware" for name in sides)
    return "not compared: measured on {}, then on {}".format(*names)


def unusable(side: Side, *, was_positive: bool = False) -> Judged | None:
    """Return why a side cannot be judged, if it cannot. A rate that fell to 0 does not pass."""
    last = side[-1]
    if last.status != Status.OK:
        verdict = Verdict.BROKEN if last.status.broken else Verdict.INCONCLUSIVE
        return unjudged(last, verdict, f"{last.status}: {last.reason}")
    if not values(side):
        worse = was_positive and last.better == "higher"
        verdict = Verdict.UNMEASURED if worse else Verdict.INCONCLUSIVE
        return unjudged(last, verdict, f"a value of {last.value:g} gives no ratio")
    return None


def values(side: Side) -> list[float]:
    return [one.value for one in side if one.value and one.value > 0]


def too_little(count: int) -> str:
    return f"too little history to judge: {count} of {ENOUGH_HISTORY} results"


def median_error(count: int) -> float:
    return min(1, 1.25 / math.sqrt(count))


def suite_means(cases: Sequence[Judged]) -> list[dict[str, Any]]:
    """The geometric mean of each suite's changes, as cost: a rate that fell counts as a rise."""
    suites = defaultdict(list)
    for case in cases:
        suites[case.suite].append(case)
    means: list[dict[str, Any]] = []
    for suite, own in sorted(suites.items()):
        logs = [
            math.log1p(max(it.change, -1 + 1e-12)) * (1 if it.better == "lower" else -1)
            for it in own
            if it.change is not None and not it.edited and it.basis == "samples"
        ]
        mean = math.expm1(fmean(logs)) if logs else None
        means.append(
            {"suite": suite, "change": mean, "cases": len(logs), "left_out": len(own) - len(logs)}
        )
    return means
