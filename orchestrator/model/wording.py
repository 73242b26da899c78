"""Numbers, times and names as people read them."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import datetime

_PREFIXES = dict(zip(range(-4, 6), [*"pnµm", "", *"kMGTP"], strict=True))
_SHORT = {"bytes/s": "B/s", "flop/s": "FLOP/s", "op/s": "OP/s", "elements/s": "elem/s", "B": "B"}
_SHORT |= {"Hz": "Hz"}
_MOST_NAMES = 6


def scale_for(value: float, unit: str) -> tuple[float, str]:
    """Return the factor and the unit in which to show a value: 1.25e-6 s gives (1e-6, "µs")."""
    power = math.floor(math.log10(abs(value)) / 3) if value else 0
    # Any other unit is a user's own, and may have a prefix already.
    lowest, highest = (-4, 0) if unit == "s" else (0, 5) if unit in _SHORT else (0, 0)
    power = max(lowest, min(power, highest))
    return 1000.0**power, f"{_PREFIXES[power]}{_SHORT.get(unit, unit)}"


def quantity(value: float | None, unit: str) -> str:
    """Return a value with three digits and an SI prefix: 1.25e-6 s is "1.25 µs"."""
    if value is None:
        return ""
    if unit == "1":  # A count.
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    rounded = float(f"{value:.3g}")
    factor, shown = scale_for(rounded, unit)
    scaled = (rounded if factor != 1 or unit == "s" else value) / factor
    return f"{scaled:.0f} {shown}" if abs(scaled) >= 99.95 else f"{scaled:#.3g} {shown}"


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×" if 0.1 <= ratio < 10 else f"{ratio:.3g}×"


def main_rate(rates: Mapping[str, float]) -> str:
    return next((quantity(rate, unit) for unit, rate in rates.items()), "")


def per_cycle(rates: Mapping[str, float], clock_hz: float | None, threads: int | None) -> str:
    """Return the main rate for one cycle of one thread's core, as in "64.0 FLOP"."""
    if not (rates and clock_hz):
        return ""
    unit, rate = next(iter(rates.items()))
    amount = rate / clock_hz / (threads or 1)
    shown = f"{amount:.0f}" if amount >= 99.95 else f"{amount:#.3g}"
    return f"{shown} {_SHORT[unit].removesuffix('/s')}"


def percent(share: float | None, form: str = "{:.0%}") -> str:
    return "" if share is None else form.format(share)


def moment(when: datetime | None) -> str:
    return f"{when:%Y-%m-%d %H:%M}" if when else ""


def duration(seconds: float) -> str:
    """Return a span of time, rounded up: 0.3 is "1 s", and 130 is "3 min"."""
    return f"{max(1, math.ceil(seconds))} s" if seconds < 100 else f"{math.ceil(seconds / 60)} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def name_some(names: Sequence[str]) -> str:
    """Return the first few names, and the number of the rest."""
    shown, rest = ", ".join(names[:_MOST_NAMES]), len(names) - _MOST_NAMES
    return f"{shown} and {rest} more" if rest > 0 else shown


def joined(*parts: object, by: str = "; ") -> str:
    """Join the parts that are not empty."""
    return by.join(str(part) for part in parts if part)


def printable(value: object) -> str:
    """Return text on one line, with nothing in it that a terminal would obey."""
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)


def printable_lines(text: str) -> str:
    """Return a message with its own lines, and with nothing else that a terminal would obey."""
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


def natural_order(name: str) -> list[tuple[str, float]]:
    """Return a key that sorts 64KiB before 1MiB, and 512x512 before 1024x1024."""
    factors = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
    parts = re.findall(r"([^0-9]*)([0-9]{1,30}(?:\.[0-9]+)?|$)(KiB|MiB|GiB|)", name)
    return [(text, float(number or 0) * factors[unit]) for text, number, unit in parts]


def margin(share: float | None) -> str:
    """Return how far an interval reaches, as a factor where ± would misstate its lower end."""
    if share is None:
        return ""
    return f"±{share:.1%}" if share < 0.2 else f"within {1 + share:.1f}×"
