"""Steps to zero and from zero, which the detector of ratios cannot see."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from benchfleet.orchestrator.analysis.changes.scale import SHORTEST

_MOST_STRAYS = 0.2  # The share of values in short runs, above which a series merely flickers.


class ZeroStep(NamedTuple):
    before: int  # The indexes of the last value on the old side, and of the first on the new.
    after: int
    undone: bool


def find_zero_steps(values: Sequence[float]) -> list[ZeroStep]:
    """Return where a series went to zero, or left it, and stayed for long enough to be a change."""
    if min(values, default=1) != 0:  # Among negative values, zero is nothing special.
        return []
    runs = (list(run) for _, run in groupby(range(len(values)), lambda index: values[index] == 0))
    lasting = [run for run in runs if len(run) >= SHORTEST]
    if sum(map(len, lasting)) < (1 - _MOST_STRAYS) * len(values):
        return []
    ends = [(old[-1], new[0]) for old, new in pairwise(lasting)]
    steps = [(old, new) for old, new in ends if (values[old] == 0) != (values[new] == 0)]
    return [ZeroStep(*step, undone=step != steps[-1]) for step in steps]
