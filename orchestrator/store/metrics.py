"""Fits results to their stored metric: its unit, and which direction is better."""

from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.formats.units import conversion, metric_for
from benchfleet.agent.metrics import UNKNOWN, Metric


class Basis(StrEnum):
    """Where a direction is from. Each overrules those before it."""

    GUESS = "guess"  # Nothing gave one, or version 0.2.0 did not record what did.
    FILE = "file"  # The file, the benchmark or the unit.
    SETTING = "setting"


class Direction(NamedTuple):
    better: str
    basis: Basis

    @classmethod
    def of(cls, entry: Entry) -> "Direction":
        if not entry.metric.has_direction:
            return cls(UNKNOWN, Basis.GUESS)
        return cls(entry.metric.better, Basis.SETTING if entry.better_is_set else Basis.FILE)

    def after(self, later: "Direction") -> "Direction":
        """Return the direction that holds once `later` has come. A setting replaces a setting."""
        stronger = list(Basis).index(later.basis) > list(Basis).index(self.basis)
        return later if stronger or later.basis == Basis.SETTING or self.better == UNKNOWN else self

    def contradicts(self, other: "Direction") -> bool:
        """Return whether two files disagree, so that only a setting can decide."""
        return self.basis == other.basis == Basis.FILE and self.better != other.better


class StoredMetric(NamedTuple):
    id: int
    case: int
    metric: Metric
    basis: Basis

    @property
    def direction(self) -> Direction:
        return Direction(self.metric.better, self.basis)

    def factor_from(self, unit: str) -> float | None:
        """Return the factor from a unit into the stored one; None if they measure other things.

        The stored unit is read anew, since an earlier version may not have known it for a time.
        """
        known, scale = metric_for(self.metric.unit, UNKNOWN)
        factor = conversion(unit, known.unit)
        return conversion(unit, self.metric.unit) or (factor and factor / scale)

    def direction_with(self, entry: Entry) -> Direction:
        """Return the direction that this metric is to have once the entry is stored."""
        # A setting that is only being tried, as in a pull request, may fill a gap and no more.
        on_trial = entry.origin.dirty or not entry.origin.may_feed_history
        if not self.factor_from(entry.metric.unit) or (on_trial and self.basis != Basis.GUESS):
            return self.direction
        return self.direction.after(Direction.of(entry))

    def converted(self, entry: Entry) -> Entry:
        """Return an entry in the stored unit, or refuse one that does not fit."""
        old, new = self.metric, entry.metric
        if entry.value is None or old is new or old == new:
            return entry
        if not (factor := self.factor_from(new.unit)):
            raise BadInput(
                f'case "{entry.case}" is in {old.unit}, and here in {new.unit}: give it another '
                "name, or delete the runs that are wrong (see: benchfleet runs delete)"
            )
        if self.direction.contradicts(Direction.of(entry)):
            raise BadInput(
                f'case "{entry.case}" is stored with {old.better} being better, and here '
                f"{new.better} is: say which is right with `import --better PATTERN={new.better}` "
                "or its suite's `better`, or give it another name"
            )
        if factor == 1:
            return entry
        return replace(
            entry,
            metric=old,
            value=entry.value * factor,
            least=entry.least and entry.least * factor,
            samples=[sample * factor for sample in entry.samples],
        )


def joined_direction(*cases: tuple[str, str, Direction]) -> Direction:
    """Return the direction of two cases that become one. Each is a name, a unit and a direction."""
    (_, unit, first), (_, other_unit, second) = cases
    if conversion(unit, other_unit) != 1 or first.contradicts(second):
        described = (
            f'"{name}" in {unit} with {direction.better} being better'
            for name, unit, direction in cases
        )
        raise BadInput(f"{' and '.join(described)} cannot be joined: rename one")
    return first.after(second)
