"""What the pattern of a change across nodes points to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from benchfleet.agent.machine.features import FEATURES
from benchfleet.orchestrator.model.alerts import Cause, Change
from benchfleet.orchestrator.model.results import POSITION, History, Point, Span
from benchfleet.orchestrator.model.toolchains import is_toolchain
from benchfleet.orchestrator.model.wording import counted, name_some

Differences = Mapping[str, Sequence[str | None]]  # Fact → its old and new value.

_SIDE = 5  # Results on each side of a change, that tell whether a node moved.


@dataclass(frozen=True)
class NodeEvidence:
    """What a node that measured the case on both sides of the change saw."""

    node: str
    affected: bool
    cpu: str | None = None
    features: frozenset[str] = frozenset()
    environment: Differences = field(default_factory=dict)


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, list[str | None]]:
    """Return the facts that changed. A tool that only one side recorded is not known to have."""
    unrecorded = {fact for fact in old.keys() ^ new.keys() if is_toolchain(fact)}
    names = sorted((old.keys() | new.keys()) - unrecorded)
    return {key: [old.get(key), new.get(key)] for key in names if old.get(key) != new.get(key)}


def describe(changed: Differences) -> str:
    names = {"kernels": "benchfleet's kernels"}
    return ", ".join(
        f"{names.get(name, name)} {old or 'none'} → {new or 'none'}"
        for name, (old, new) in changed.items()
    )


def around(history: History, change: Change) -> tuple[bool, Point, Point] | None:
    """Return whether another history moved at a change, with its points on each side.

    A node may be too noisy for a change of its own, which does not mean that it was spared.
    """
    points = (history.trusted() if change.has_ratio else history.calm()).points
    if Span.between(change.before, change.after).axis == POSITION:
        places = [(point.position or 0.0, point) for point in points if point.position is not None]
    else:
        places = [(point.when.timestamp(), point) for point in points]
    before = [point for place, point in places if place <= change.since][-_SIDE:]
    after = [point for place, point in places if place >= change.until][:_SIDE]
    if not (before and after and change.size):
        return None
    old, new = (
        median(max(point.value, history.floor) for point in side) for side in (before, after)
    )
    if change.has_ratio:
        moved = math.log(new / old) / math.log1p(change.size) > 0.5
    else:
        moved = (old == 0, new == 0) == (change.before.value == 0, change.after.value == 0)
    return moved, before[-1], after[0]


def explain(evidence: Sequence[NodeEvidence], *, new_revision: bool) -> Cause:
    hit = [node for node in evidence if node.affected]
    spared = [node for node in evidence if not node.affected]
    if not hit:
        return Cause("unknown", "the results behind it are gone")
    names = name_some([node.node for node in hit])
    common = set(hit[0].environment).intersection(*(node.environment for node in hit))
    if shared := {fact: both for fact, both in hit[0].environment.items() if fact in common}:
        # Of several facts that changed, blame those that did not also change on the spared nodes.
        elsewhere = {fact for node in spared for fact in node.environment}
        telling = {fact: both for fact, both in shared.items() if fact not in elsewhere}
        also = "; the code changed too" if new_revision else ""
        if new_revision and shared.keys() == {"kernels"}:  # The project is benchfleet itself.
            return Cause("code", f"on {names}: {describe(shared)}")
        if telling or not spared or "kernels" in shared:
            return Cause("environment", f"on {names}: {describe(telling or shared)}{also}")
    if not spared:
        if len(hit) == 1:
            return Cause("unknown", f"only {names} measured it, and its environment did not change")
        if new_revision:
            return Cause("code", f"it shows on all {len(hit)} nodes")
        return Cause("unknown", f"it shows on all {len(hit)} nodes, with no change on record")
    cpus = {node.cpu for node in hit if node.cpu}
    if twins := sum(node.cpu in cpus for node in spared):
        others = f"{counted(twins, 'other')} with the same cpu did not change"
        return Cause("machine", f"only on {names}; {others}")
    in_all = frozenset.intersection(*(node.features for node in hit))
    exclusive = in_all.difference(*(node.features for node in spared))
    if exclusive and all(node.cpu for node in spared):
        features = ", ".join([feature for feature in FEATURES if feature in exclusive][:3])
        alone = ", which has no twin to rule out the machine" if len(hit) == 1 else ""
        return Cause("feature", f"only on nodes with {features}: {names}{alone}")
    where = f"on {names}, and not on {len(spared)} more"
    return Cause("unknown", f"{where}; no feature sets them apart")
