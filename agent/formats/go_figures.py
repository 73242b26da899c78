"""The figures of a line of Go's: the number of calls, and then values with their units."""

import re
from enum import IntEnum
from typing import NamedTuple

_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|NaN|Inf)", re.ASCII)
_CALLS = re.compile(r"(?<![0-9.])[0-9]{1,18}$")
_CALLS_WIDTH = 8  # To which Go pads the number of calls.
_USUAL_UNITS = ("ns/op", "MB/s", "B/op", "allocs/op")


class Layout(IntEnum):
    """How much a line looks like Go's own, and unlike what a benchmark prints."""

    SPACES = 0
    TABS = 1
    EXACT = 2


class Figures(NamedTuple):
    layout: Layout
    calls: int
    by_unit: dict[str, float]

    @property
    def has_time(self) -> bool:
        return "ns/op" in self.by_unit

    @property
    def ends_within_a_unit(self) -> bool:
        last = next(reversed(self.by_unit), "")
        return any(unit.startswith(last) and unit != last for unit in _USUAL_UNITS)

    def beat(self, earlier: "Figures") -> bool:
        """Return whether these are likelier to be Go's than earlier ones of the same benchmark.

        Each run has more calls than the one before, and Go's figures follow the last run.
        """
        if earlier.has_time:
            return self.layout > earlier.layout
        return self.has_time or (self.layout, self.calls) >= (earlier.layout, earlier.calls)


def figures_in(text: str) -> Figures | None:
    """Read the end of a line. A benchmark's printing may come before it, without a newline."""
    words, pairs = text.split(), []
    while len(words) > 2 and _NUMBER.fullmatch(words[-2]) and not _NUMBER.fullmatch(words[-1]):
        pairs.append((words.pop(), float(words.pop())))
    if not words or not (calls := _CALLS.search(words[-1][-20:])):
        return None
    padded, by_unit = calls[0].rjust(_CALLS_WIDTH), dict(reversed(pairs))
    if not by_unit:  # The benchmark hides its time, and reports nothing else.
        return Figures(Layout.EXACT, int(calls[0]), {}) if text.rstrip() == padded else None
    if f"{padded}\t" in text:
        return Figures(Layout.EXACT, int(calls[0]), by_unit)
    if words[-1] == calls[0] and (len(words) == 1 or "ns/op" in by_unit):
        return Figures(
            Layout.TABS if f"{calls[0]}\t" in text else Layout.SPACES, int(calls[0]), by_unit
        )
    return None
