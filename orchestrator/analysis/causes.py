"""What the pattern of a change across nodes points to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from benchfleet.agent.machine.features import FEATURES

Differences = Mapping[str, Sequence[str | None]]  # Fact → its old and new value.


@dataclass(frozen=True)
class Witness:
    """A node that measured the case on both sides of the change."""

    node: str
    affected: bool
    cpu: str | None = None
    features: frozenset[str] = frozenset()
    environment: Differences = field(default_factory=dict)


@dataclass(frozen=True)
class Cause:
    kind: str  # code, feature, machine, environment, cpu or unknown
    evidence: str


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, list[str | None]]:
    names = sorted(old.keys() | new.keys())
    return {it: [old.get(it), new.get(it)] for it in names if old.get(it) != new.get(it)}


def describe(changed: Differences) -> str:
    names = {"kernels": "benchfleet's kernels"}
    return ", ".join(
        f"{names.get(name, name)} {old or 'none'} → {new or 'none'}"
        for name, (old, new) in changed.items()
    )


def explain(witnesses: Sequence[Witness], *, new_revision: bool) -> Cause:
    hit = [one for one in witnesses if one.affected]
    spared = [one for one in witnesses if not one.affected]
    names = ", ".join(one.node for one in hit[:5]) + (", …" if len(hit) > 5 else "")
    if not hit:
        return Cause("unknown", "the results behind it are gone")
    if shared := {
        k: it for k, it in hit[0].environment.items() if all(k in w.environment for w in hit)
    }:
        # Of several facts that changed, blame those that did not also change on the spared nodes.
        telling = {k: it for k, it in shared.items() if not any(k in w.environment for w in spared)}
        also = "; the code changed too" if new_revision else ""
        if telling or not spared or "kernels" in shared:
            return Cause("environment", f"on {names}: {describe(telling or shared)}{also}")
    if not spared:
        if len(hit) == 1:
            return Cause("unknown", f"only {names} measured it, and its environment did not change")
        if new_revision:
            return Cause("code", f"it shows on all {len(hit)} nodes")
        return Cause("unknown", f"it shows on all {len(hit)} nodes, with no change on record")
    if twins := [one for one in spared if one.cpu and one.cpu in {it.cpu for it in hit}]:
        fine = f"{len(twins)} other{'s' * (len(twins) > 1)} with the same cpu did not change"
        return Cause("machine", f"only on {names}; {fine}")
    common = frozenset.intersection(*(one.features for one in hit))
    telling_features = [
        it for it in FEATURES if it in common and not any(it in w.features for w in spared)
    ]
    if telling_features and all(one.cpu for one in spared):
        alone = ", which has no twin to rule out the machine" * (len(hit) == 1)
        return Cause(
            "feature", f"only on nodes with {', '.join(telling_features[:3])}: {names}{alone}"
        )
    return Cause(
        "unknown", f"on {names}, and not on {len(spared)} more; no feature sets them apart"
    )
