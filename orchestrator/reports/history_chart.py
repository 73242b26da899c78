"""A history as SVG that needs no script. It stretches to any width, and its text keeps its size."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.alerts import Change
from benchfleet.orchestrator.model.results import Point
from benchfleet.orchestrator.model.wording import joined, moment, quantity
from benchfleet.orchestrator.reports import trends
from benchfleet.orchestrator.reports.templates import render

_HEIGHT = 170


class _Dot(NamedTuple):
    place: tuple[float, float]  # From 0 to 1: from the left, and from the top.
    name: str
    tip: str
    address: str | None
    step: Change | None
    is_doubtful: bool


def draw(
    points: Sequence[Point],
    steps: Mapping[int, Change],
    unit: str,
    commit_page: Callable[[str | None], str | None],
) -> Markup:
    """Return a chart with axes, in which each point has a tooltip and may link to its commit."""

    def dot(point: Point, place: tuple[float, float]) -> _Dot:
        name = short_revision(point.revision, 7)[:12] or str(point.measured_at.date())
        value, when = quantity(point.value, unit), moment(point.measured_at)
        doubt = point.warning and "doubtful"
        tip = joined(value, short_revision(point.revision), when, doubt, by=", ")
        address, step = commit_page(point.revision), steps.get(point.result)
        return _Dot(place, name, tip, address, step, bool(point.warning))

    places, (low, high) = trends.shares(points), trends.value_range(points)
    dots = list(map(dot, points, places))
    levels = {share: quantity(high - share * (high - low), unit) for share in (0, 0.5, 1)}
    anchors = {len(dots) // 2: "middle", 0: "start", len(dots) - 1: "end"}  # No more fit a phone.
    return render(
        "history_chart.svg",
        trends=trends,
        height=_HEIGHT,
        left=max(map(len, levels.values())) + 2,
        levels=levels,
        dots=dots,
        named=[(dots[index], anchor) for index, anchor in anchors.items()],
        curve=" ".join(f"{x * 1000:.1f},{y * 1000:.0f}" for x, y in places),
    )
