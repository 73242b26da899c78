"""Pairs the cases of base with those of head."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchfleet.agent.formats.units import conversion
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import without_number
from benchfleet.agent.projects.messages import Listed, Trouble
from benchfleet.orchestrator.records import Trial
from benchfleet.orchestrator.store import results

BASE, HEAD = 0, 1


def open_trials(
    sides: Sequence[Sequence[Listed]], patterns: Sequence[str], shard: tuple[int, int]
) -> list[Trial]:
    """Return a trial for each case that the patterns and the shard take in."""
    base, head = ({case.name: case for case in side} for side in sides)
    former_names = _former_names(base, head)
    for name, former in former_names.items():
        base[name] = replace(base.pop(former), name=name)
    broken = [{case.suite: case for case in side if case.status.broken} for side in sides]
    namesakes = [Counter(map(without_number, side)) for side in (base, head)]
    cases, unlisted = [], []
    for name, case in sorted((base | head).items()):
        if case.status.broken and name in head:  # Whatever it hides may be wanted.
            unlisted.append(_untimed(case))
        elif case.status != Status.OK and name not in head:
            continue
        elif any(results.wanted(patterns, one) for one in (name, former_names.get(name, name))):
            counts = [side[without_number(name)] for side in namesakes]
            if name not in base and counts[HEAD] > counts[BASE] > 0:
                reason = "base has {} of this name, and head has {}: rename the new one"
                cases.append(_unmeasured(None, case, reason.format(*counts)))
            else:
                cases.append(_trial(base.get(name), head.get(name), broken))
    number, count = shard
    return [*unlisted, *cases[number - 1 :: count]]


def _former_names(base: Mapping[str, Listed], head: Mapping[str, Listed]) -> dict[str, str]:
    """Return base's name for each case whose name changed only because another file shares it."""
    gone = {
        (case.suite, case.address): name
        for name, case in base.items()
        if case.address and name not in head and name == without_number(name)
    }
    return {
        name: gone[case.suite, case.address]
        for name, case in head.items()
        if name not in base and (case.suite, case.address) in gone and name == without_number(name)
    }


def _untimed(case: Listed) -> Trial:
    trouble = Trouble(HEAD, case.status, case.reason or "", case.output)
    return Trial(case.name, None, case, trouble=trouble)


def _trial(
    base: Listed | None, head: Listed | None, broken: Sequence[Mapping[str, Listed]]
) -> Trial:
    base = base if base and base.status == Status.OK else None
    if head and head.status != Status.OK:
        return _unmeasured(base, head, f"on head, {head.reason}") if base else _untimed(head)
    if base and head:
        return _on_base_terms(base, head)
    case, lacking = head or base, BASE if head else HEAD
    assert case
    if cause := broken[lacking].get(case.suite):  # It is not known to be new, or removed.
        reason = f"{cause.name} fails: {cause.reason}"
        return Trial(case.name, base, head, Trouble(lacking, Status.SKIPPED, reason, cause.output))
    return Trial(case.name, base, head)


def _unmeasured(base: Listed | None, head: Listed, reason: str) -> Trial:
    return Trial(head.name, base, head, Trouble(HEAD, Status.SKIPPED, reason, unmeasured=True))


def _on_base_terms(base: Listed, head: Listed) -> Trial:
    """Take the unit and the direction from base, so that a change cannot redefine "better"."""
    if conversion(head.unit, base.unit) is None:
        return _unmeasured(base, head, f"it is in {base.unit} on base, and in {head.unit} on head")
    flipped = f"head says that {head.better} is better, and base's direction counts"
    warning = flipped if head.better != base.better else None
    return Trial(
        head.name, base, replace(head, unit=base.unit, better=base.better), warning=warning
    )
