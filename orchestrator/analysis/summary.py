"""From each round's value to one result."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.measure.messages import Status

MAD_TO_SIGMA = 1.4826  # For a normal distribution.


def summarise(values: Sequence[float]) -> tuple[float, float | None]:
    """Return the median, and the spread: a robust standard deviation, as a share of the median."""
    middle = median(values)
    if len(values) < 2 or not middle:
        return middle, None
    return middle, MAD_TO_SIGMA * median(abs(value - middle) for value in values) / abs(middle)


def add_round(earlier: Entry, new: Entry) -> Entry | None:
    """Return a result with one more round in it; None if that round leaves it as it is."""
    if new.status == Status.SKIPPED and earlier.round_values:
        return None  # Memory was short this once; the other rounds stand.
    if new.value is None:
        return replace(new, round_values=earlier.round_values, warning=earlier.warning)
    values, warned = [*earlier.round_values, new.value], earlier.warned_rounds + bool(new.warning)
    value, spread = summarise(values)
    cycles = [*earlier.round_cycles, *filter(None, [new.cycles])]
    swayed = 2 * warned >= len(values)  # A median shrugs off fewer than half.
    return replace(
        new,
        value=value,
        spread=spread,
        rates={unit: work / value for unit, work in new.work.items() if work and value},
        round_values=values,
        cycles=median(cycles) if cycles else None,
        round_cycles=cycles,
        warned_rounds=warned,
        warning=(new.warning or earlier.warning) if swayed else None,
    )
