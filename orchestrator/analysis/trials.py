"""Adds what replicates have shown to a gate's trials."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.engine.messages import CaseTiming, Failure
from benchfleet.agent.engine.turns import first_call_is_typical
from benchfleet.agent.measure.messages import Measurement, Status
from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.analysis.paired import pair_ratio, usual_value
from benchfleet.orchestrator.model.verdicts import BASE, HEAD, BothSides, Pair, Trial

_NEGLIGIBLE_SHARE = 0.25  # Of a large change, by which first calls may be off.


def add_pairs(trial: Trial, timing: CaseTiming) -> Trial:
    trial = replace(trial, seconds=trial.seconds + timing.seconds)
    if timing.failure and timing.shared:  # It may have collided with another lane.
        return replace(trial, exclusive=True)
    if timing.failure:
        return replace(trial, failure=timing.failure)
    for replicate in timing.replicates:
        if not all(reported := [bool(side.readings[0].turns) for side in replicate]):
            return _without_counter(trial, reported)
    sides = [side for replicate in timing.replicates for side in reversed(replicate)]
    trial = replace(
        trial,
        has_run=True,
        exclusive=trial.exclusive or not all(side.can_share for side in sides),
        warning=trial.warning or next(filter(None, (side.reason for side in sides)), None),
    )
    if not trial.base:
        return trial
    pairs = [_pair(base, head, timing) for base, head in timing.replicates]
    if None in pairs:
        replicates = zip(timing.replicates, pairs, strict=True)
        return _without_ratio(trial, [replicate for replicate, pair in replicates if not pair])
    return replace(trial, pairs=(*trial.pairs, *filter(None, pairs)))


def has_typical_first_calls(trial: Trial) -> bool:
    """Return whether, in every pair so far, each side's first call could stand for all."""
    return bool(trial.pairs) and all(
        pair.first_call and all(map(first_call_is_typical, pair.first_call, pair.values))
        for pair in trial.pairs
    )


def first_calls_suffice(trial: Trial, threshold: float) -> bool:
    """Return whether a case's first calls are typical, and show the same change as later ones."""
    if not has_typical_first_calls(trial):
        return False
    missed = median(
        pair.ratio - math.log(pair.first_call[HEAD] / pair.first_call[BASE])
        for pair in trial.pairs
        if pair.first_call
    )
    change = median(pair.ratio for pair in trial.pairs)
    return abs(missed) <= max(math.log1p(threshold), _NEGLIGIBLE_SHARE * abs(change))


def _pair(base: Measurement, head: Measurement, timing: CaseTiming) -> Pair | None:
    old, new = base.readings[0], head.readings[0]
    if (ratio := pair_ratio(old, new)) is None:
        if old.value != new.value or old.metric.unit == TIME.unit:  # No time is truly zero.
            return None
        ratio = 0
    means = [side.readings[1].value if side.readings[1:] else None for side in (base, head)]
    return Pair(
        ratio,
        (old.value, new.value),
        timing.shared,
        timing.request.isolated,
        first_call=_on_both(base.first_call, head.first_call),
        until_first_call=_on_both(base.until_first_call, head.until_first_call),
        real_time=_on_both(base.real_time, head.real_time),
        mean=_on_both(*means),
        usual=_on_both(usual_value(old), usual_value(new)),
    )


def _on_both(base: float | None, head: float | None) -> BothSides | None:
    return (base, head) if base and head and min(base, head) > 0 else None


def _without_ratio(trial: Trial, replicates: Sequence[Sequence[Measurement]]) -> Trial:
    """Return the trial of a case with a zero. It still does not pass if it got worse."""
    metric, values = trial.metric, [[side.readings[0].value for side in two] for two in replicates]
    base, head = max(values, key=lambda pair: metric.harm(pair[1] - pair[0]))
    reason = f"it went from {base:g} to {head:g} {metric.unit}, which gives no ratio"
    fails = metric.harm(head - base) > 0 or (metric.unit == TIME.unit and base > 0)
    return replace(trial, failure=Failure(HEAD, Status.SKIPPED, reason, unmeasured=fails))


def _without_counter(trial: Trial, reported: list[bool]) -> Trial:
    """Return the trial of a counter that one side or both did not report."""
    if not (trial.has_run or any(reported)):
        return replace(trial, absent=True)
    if not trial.has_run and reported[-1]:
        return replace(trial, base=None, has_run=True)
    reason = f"it no longer reports {trial.metric.short_name}, or not in every process"
    return replace(trial, failure=Failure(HEAD, Status.SKIPPED, reason, unmeasured=True))
