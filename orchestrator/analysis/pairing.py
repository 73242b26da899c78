"""Pairs the cases of base with those of head."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from benchfleet.agent.engine.messages import Failure, SuiteCase
from benchfleet.agent.formats.units import conversion
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import COUNTER, FIRST, MEAN, METRICS, Metric
from benchfleet.agent.names import without_number
from benchfleet.agent.setups import ending
from benchfleet.orchestrator.model.options import Selection, is_wanted
from benchfleet.orchestrator.model.verdicts import BASE, HEAD, Trial
from benchfleet.orchestrator.model.wording import joined

Side = Mapping[str, SuiteCase]


def open_trials(
    sides: Sequence[Sequence[SuiteCase]], asked: Selection, shard: tuple[int, int]
) -> list[Trial]:
    """Return a trial for each metric of each case that the patterns and the shard take in."""
    base, head = ({case.name: case for case in side} for side in sides)
    former_names = _former_names(base, head)
    for name, former in former_names.items():
        base[name] = replace(base.pop(former), name=name)
    broken = [{case.runner: case for case in side if case.status.broken} for side in sides]
    namesakes = [Counter(map(without_number, side)) for side in (base, head)]
    cases, unlisted = [], []
    for name, case in sorted((base | head).items()):
        wanted = any(
            is_wanted(asked.patterns, alias) for alias in (name, former_names.get(name, name))
        )
        if case.may_hide_cases and name in head:
            unlisted.append(_trial(None, case, broken))
        elif wanted and (case.status == Status.OK or name in head):
            trial = _trial(base.get(name), head.get(name), broken)
            if name in former_names:
                renamed = f"on base it is {former_names[name]}"
                trial = replace(trial, note=joined(renamed, trial.note))
            old, new = (counts[without_number(name)] for counts in namesakes)
            if name not in base and new > old > 0:
                reason = f"base has {old} of this name, and head has {new}: rename the new one"
                trial = _unmeasured(trial, reason)
            cases.append(trial)
    number, count = shard
    in_shard = cases[number - 1 :: count]
    return [*unlisted, *(trial for case in in_shard for trial in _by_metric(case, asked.metrics))]


def _former_names(base: Side, head: Side) -> dict[str, str]:
    """Return base's name for each of head's cases that differs from one of base's only in name.

    Either another file has come to share its name, or the benchmark or its suite was renamed.
    """
    identities: list[Callable[[SuiteCase], Hashable]] = [
        lambda case: case.name == without_number(case.name) and _within(case.runner, case.address),
        lambda case: _within(case.runner, case.body),
        lambda case: _within(ending(case.variant, case.isa), case.body),
    ]
    renamed: dict[str, str] = {}
    for identity in identities:
        gone = _unique(base, {*head, *renamed.values()}, identity)
        new = _unique(head, {*base, *renamed}, identity)
        renamed |= {new[key]: gone[key] for key in new.keys() & gone.keys()}
    return renamed


def _within(scope: str, key: str) -> tuple[str, str] | None:
    return (scope, key) if key else None


def _unique(
    side: Side, paired: set[str], identity: Callable[[SuiteCase], Hashable]
) -> dict[Hashable, str]:
    """Return, by its identity, each unpaired case that has one and shares it with no other."""
    names = defaultdict(list)
    for name, case in side.items():
        if name not in paired and (key := identity(case)):
            names[key].append(name)
    return {key: found[0] for key, found in names.items() if len(found) == 1}


def _trial(base: SuiteCase | None, head: SuiteCase | None, broken: Sequence[Side]) -> Trial:
    base = base if base and base.status == Status.OK else None
    case, lacking = base or head, BASE if head else HEAD
    assert case
    # The unit and the direction are base's, so that a change cannot redefine "better".
    trial = Trial(case.name, base, head, case.metrics[0])
    if head and head.unmeasured:
        return _unmeasured(trial, head.reason or "")
    if head and head.status != Status.OK:
        if base:
            return _unmeasured(trial, f"on head, {head.reason}")
        return replace(trial, failure=Failure(HEAD, head.status, head.reason or "", head.output))
    if base and head:
        old, new = base.metrics[0], head.metrics[0]
        if conversion(new.unit, old.unit) is None:
            return _unmeasured(trial, f"it is in {old.unit} on base, and in {new.unit} on head")
        if not old.has_direction:  # Else the direction could never be given.
            return replace(trial, metric=replace(old, better=new.better), note=head.note)
        flipped = f"head says that {new.better} is better, and base's direction counts"
        differs = new.has_direction and new.better != old.better
        return replace(trial, note=joined(head.note, differs and flipped) or None)
    if cause := broken[lacking].get(case.runner):  # It is not known to be new, or removed.
        reason = f"{cause.name} fails: {cause.reason}"
        failure = Failure(lacking, Status.SKIPPED, reason, cause.output, unmeasured=bool(base))
        return replace(trial, failure=failure)
    return trial


def _by_metric(trial: Trial, asked: Sequence[str]) -> list[Trial]:
    """Return a case's trial for each metric. Head can add to the metrics of base, and drop none."""
    sides = [side for side in (trial.base, trial.head) if side]
    base, head = (side and side.brief() for side in (trial.base, trial.head))
    brief = replace(trial, base=base, head=head)
    if trial.failure:
        return [brief]
    names = asked or [FIRST, *(name for side in sides for name in side.configured)]
    chosen, trials = sides[0].choose_metrics(names), []
    for name, metric in sides[-1].choose_metrics(names).items():
        if metric and metric.source == COUNTER and not chosen.get(name):  # Only head names it.
            chosen = {old: had for old, had in chosen.items() if had or not metric.is_named(old)}
            chosen[name] = metric
    for name, metric in chosen.items():
        is_reported = metric and (metric.is_first or metric.source == COUNTER)
        if metric and (is_reported or metric in sides[-1].metrics):
            trials.append(brief if metric == sides[0].metrics[0] else replace(brief, metric=metric))
        else:
            lacking = metric or METRICS.get(name, Metric(name, ""))
            side = sides[-1] if metric else sides[0]
            reason = side.why_not(lacking.short_name)
            trials.append(_unmeasured(replace(brief, metric=lacking), reason))
    watch = not asked and MEAN.name not in chosen and bool(head and head.watch_mean)
    return [replace(trial, watch_mean=watch and trial.metric.is_first) for trial in trials]


def _unmeasured(trial: Trial, reason: str) -> Trial:
    return replace(trial, failure=Failure(HEAD, Status.SKIPPED, reason, unmeasured=True))
