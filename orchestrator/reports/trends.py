"""Trends in words and colours, and where their points lie in a chart."""

import math
from collections.abc import Callable, Sequence

from benchfleet.orchestrator.model.alerts import Change
from benchfleet.orchestrator.model.results import Point
from benchfleet.orchestrator.model.trends import Movement, Trend
from benchfleet.orchestrator.model.wording import counted, joined, quantity

BETTER, WORSE, GREY = "#0072B2", "#D55E00", "#888888"
HOW_TO_READ = (
    "A change runs from the median of the first five results shown to that of the last five, "
    "or to the latest if that is far beyond the noise. "
    "A ring is a detected step, and ? a result from a disturbed machine."
)

_UNDIRECTED = "#B0578A"  # Neither better nor worse.
_COLOURS = {Movement.WORSE: WORSE, Movement.BETTER: BETTER, Movement.CHANGED: _UNDIRECTED}
_LEAST_SPAN = 0.1  # Of the level. With less on the axis, a steady series would look wild.


def movement_colour(trend: Trend) -> str:
    return _COLOURS.get(trend.movement, GREY)


def step_colour(step: Change) -> str:
    if not step.metric.has_direction:
        return _UNDIRECTED
    return WORSE if step.is_harmful else BETTER


def step_verdict(step: Change) -> str:
    """Return the word that follows a step's size, with its space, if the direction is known."""
    if not step.metric.has_direction:
        return ""
    return " worse" if step.is_harmful else " better"


def tally(trends: Sequence[Trend]) -> str:
    """Return the number of cases, and of those in each kind of trouble."""

    def count(is_counted: Callable[[Trend], object]) -> int:
        return len({trend.latest.title for trend in trends if is_counted(trend)})

    troubles = {
        "broken": count(lambda trend: trend.is_broken),
        "worse": count(lambda trend: trend.movement == Movement.WORSE),
        "with an open alert": count(lambda trend: trend.alerted),
    }
    named = joined(*(f"{number} {what}" for what, number in troubles.items() if number), by=", ")
    return joined(counted(count(lambda _: True), "case"), named, by=": ")


def latest_text(trend: Trend) -> str:
    last = trend.last_result
    value = quantity(last.value, last.metric.unit) or last.status
    return joined(value, last.warning and "?", by=" ")


def change_text(trend: Trend) -> str:
    if trend.is_broken:  # The change of its earlier results would make it look healthy.
        return "broken"
    if trend.change is None:
        return ""
    size = f"{trend.change:+z.1%}" if math.isfinite(trend.change) else "from 0,"
    verdict = "" if trend.movement in (Movement.STEADY, Movement.CHANGED) else trend.movement
    return f"{size} {verdict}".rstrip(", ")


def notes(trend: Trend) -> list[str]:
    """Return what a reader must know beside a trend's figures."""
    metric = trend.latest.metric
    least = quantity(metric.least_change, metric.unit)
    found = (
        trend.outage and str(trend.outage),
        trend.is_stale and f"last measured on {trend.last_result.measured_at.date()}",
        *(f"open alert {step.alert}: {step.size_in_words}" for step in trend.alerted[-1:]),
        trend.movement == Movement.CHANGED and "which direction is better is not known",
        trend.is_below_least_change and f"a change of under {least} does not count",
    )
    return [note for note in found if note]


def value_range(points: Sequence[Point]) -> tuple[float, float]:
    """Return the ends of a chart's axis. It goes below zero only if a value does."""
    low, high = (pick(point.value for point in points) for pick in (min, max))
    spare = max(0, (_LEAST_SPAN * max(abs(low), abs(high)) or 1) - (high - low)) / 2
    return low - spare if low < 0 else max(0, low - spare), high + spare


def shares(points: Sequence[Point]) -> list[tuple[float, float]]:
    """Return where each point lies in a chart, from 0 to 1: from the left, and from the top."""
    (low, high), last = value_range(points), len(points) - 1
    return [
        (index / last if last else 0.5, (high - point.value) / (high - low))
        for index, point in enumerate(points)
    ]
