"""A grid of small charts that needs no script."""

from base64 import b64encode
from collections.abc import Callable, Sequence

from markupsafe import Markup

from benchfleet.orchestrator.model.trends import Trend
from benchfleet.orchestrator.reports import trends
from benchfleet.orchestrator.reports.templates import render


def draw(found: Sequence[Trend], link: Callable[[Trend], str]) -> Markup:
    """Return a card for each trend, with its name, its curve, its last value and its change."""
    return render("trend_grid.html", found=found, link=link, picture=_picture, trends=trends)


def _picture(trend: Trend) -> str:
    """Return an image's address, since a page of the dashboard drops SVG that is written in it."""
    right = 190 if trend.outage else 212  # An outage gets a cross after the last value.
    shares = trends.shares(trend.points)
    places = [(round(8 + x * (right - 8), 1), round(10 + y * 40, 1)) for x, y in shares]
    curve, points = " ".join(f"{x},{y}" for x, y in places), zip(trend.points, places, strict=True)
    drawing = render("trend.svg", trend=trend, curve=curve, points=points, trends=trends)
    return f"data:image/svg+xml;base64,{b64encode(drawing.encode()).decode()}"
