"""Histories drawn as SVG, which needs no script: a grid of small ones, or one large."""

import math
from base64 import b64encode
from collections.abc import Callable, Sequence
from html import escape

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.alerts import REGRESSION, Trend
from benchfleet.orchestrator.model.results import Point
from benchfleet.orchestrator.model.wording import joined, moment, percent, printable, quantity

STYLE = """
.trends { display: grid; grid-template-columns: repeat(auto-fill, minmax(230px, 1fr)); gap: 10px }
.trends a { border: 1px solid #8884; border-radius: 8px; padding: 8px 10px; font-size: 13px;
  color: inherit; text-decoration: none; overflow-wrap: anywhere }
.trends img { display: block; width: 100%; margin: 4px 0 }
.trends b { float: right }
svg.history { width: 100%; max-width: 900px; font-size: 12px }
"""
BETTER, WORSE, GREY = "#0072B2", "#D55E00", "#888888"

_LEAST_SPAN = 0.1  # Of the level. With less on the axis, a steady series would look wild.
_NOTABLE = 0.02  # A smaller change is not coloured.
_Place = tuple[float, float]


def _range(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    spare = max(0, (_LEAST_SPAN * max(abs(low), abs(high)) or 1) - (high - low)) / 2
    return low - spare, high + spare


def _places(trend: Trend, left: float, right: float, top: float, bottom: float) -> list[_Place]:
    low, high = _range([point.value for point in trend.points])
    step = (right - left) / max(1, len(trend.points) - 1)
    return [
        (left + index * step, bottom - (bottom - top) * (point.value - low) / (high - low))
        for index, point in enumerate(trend.points)
    ]


def _line_and_rings(trend: Trend, places: Sequence[_Place]) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    parts = [f'<polyline points="{path}" fill="none" stroke="{BETTER}" stroke-width="1.5"/>']
    for point, (x, y) in zip(trend.points, places, strict=True):
        if step := trend.steps.get(point.result):
            colour = WORSE if step.kind == REGRESSION else BETTER
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="6" fill="none" stroke="{colour}"/>')
        if point.warning:
            parts.append(
                f'<text x="{x + 2:.1f}" y="{y - 2:.1f}" font-size="10" fill="{GREY}">?</text>'
            )
    return "".join(parts)


def _small(trend: Trend) -> str:
    """Return an image, since a page of the dashboard drops any SVG that is written into it."""
    places = _places(trend, 8, 212, 10, 50)
    x, y = places[-1]
    last = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2" fill="{BETTER}"/>'
    drawing = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 220 58">'
    drawing += f"{_line_and_rings(trend, places)}{last}</svg>"
    return f'<img alt="" src="data:image/svg+xml;base64,{b64encode(drawing.encode()).decode()}">'


def grid(trends: Sequence[Trend], link: Callable[[Trend], str]) -> str:
    """Return a card for each trend, with its name, its curve, its last value and its change."""
    cards = []
    for trend in trends:
        last, notable = trend.points[-1], abs(trend.change or 0) >= _NOTABLE
        value = joined(quantity(last.value, trend.series.metric.unit), last.warning and "?", by=" ")
        colour = (WORSE if trend.is_worse else BETTER) if notable else GREY
        change = percent(trend.change, "{:+z.1%}") + (
            " worse" if notable and trend.is_worse else ""
        )
        cards.append(
            f'<a href="{escape(link(trend))}">{escape(printable(trend.series.title))}'
            f'{_small(trend)}{escape(value)}<b style="color:{colour}">{change}</b></a>'
        )
    return f'<div class="trends">{"".join(cards)}</div>'


def large(trend: Trend, link: Callable[[Point], str | None]) -> str:
    """Return a chart with axes, in which each point has a tooltip and may be a link."""
    left, right, top, bottom, unit = 90, 880, 14, 190, trend.series.metric.unit
    places, (low, high) = (
        _places(trend, left, right, top, bottom),
        _range([own.value for own in trend.points]),
    )
    parts = []
    for share in (0, 0.5, 1):
        y, label = bottom - share * (bottom - top), quantity(low + share * (high - low), unit)
        parts.append(f'<path d="M{left} {y}H{right}" stroke="#8884"/>')
        parts.append(f'<text x="{left - 8}" y="{y + 4}" text-anchor="end">{escape(label)}</text>')
    for index in range(0, len(places), math.ceil(len(places) / 7)):
        point = trend.points[index]
        label = short_revision(point.revision, 7) or str(point.measured_at.date())
        where = f'x="{places[index][0]:.0f}" y="{bottom + 20}" text-anchor="middle"'
        parts.append(f"<text {where}>{escape(printable(label[:16]))}</text>")
    parts.append(_line_and_rings(trend, places))
    for point, (x, y) in zip(trend.points, places, strict=True):
        step = trend.steps.get(point.result)
        facts = (
            quantity(point.value, unit),
            short_revision(point.revision),
            moment(point.measured_at),
        )
        notes = step and percent(step.size, "a step of {:+.1%}"), point.warning and "doubtful"
        tip = escape(printable(joined(*facts, *notes, by=", ")))
        dot = (
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{BETTER}"><title>{tip}</title></circle>'
        )
        address = link(point)
        parts.append(f'<a href="{escape(address)}">{dot}</a>' if address else dot)
    return f'<svg class="history" viewBox="0 0 920 220" fill="currentColor">{"".join(parts)}</svg>'
