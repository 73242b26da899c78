"""A history as SVG that needs no script. It stretches to any width, and its text keeps its size."""

from collections.abc import Callable, Mapping, Sequence
from html import escape

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.alerts import Change
from benchfleet.orchestrator.model.results import Point
from benchfleet.orchestrator.model.wording import joined, moment, printable, quantity
from benchfleet.orchestrator.reports.trends import BETTER, GREY, shares, step_colour, value_range

_HEIGHT = 170
# The labels lie outside the drawing, in these margins. The left one grows with its labels.
_FRAME = "display:block;overflow:visible;width:calc(100% - {left}ch - 12px);font-size:13px"
_FRAME += ";margin:28px 12px 36px {left}ch"


def draw(
    points: Sequence[Point],
    steps: Mapping[int, Change],
    unit: str,
    commit_page: Callable[[str | None], str | None],
) -> str:
    """Return a chart with axes, in which each point has a tooltip and may link to its commit."""
    places, (low, high) = shares(points), value_range(points)
    labels = {share: quantity(high - share * (high - low), unit) for share in (0, 0.5, 1)}
    parts = []
    for share, label in labels.items():
        y = share * _HEIGHT
        parts.append(f'<line x2="100%" y1="{y}" y2="{y}" stroke="#8884"/>')
        parts.append(f'<text x="-8" y="{y + 4}" text-anchor="end">{_shown(label)}</text>')
    parts += [*_revision_labels(points, places), _curve(places)]
    for point, place in zip(points, places, strict=True):
        parts += _marks(point, place, steps.get(point.result))
    for point, place in zip(points, places, strict=True):
        dot = _dot(point, place, unit, radius=3 if len(points) <= 60 else 2)
        address = commit_page(point.revision)
        parts.append(f'<a href="{escape(address)}">{dot}</a>' if address else dot)
    frame = _FRAME.format(left=max(map(len, labels.values())) + 2)
    return f'<svg height="{_HEIGHT}" style="{frame}" fill="currentColor">{"".join(parts)}</svg>'


def _shown(text: str) -> str:
    return escape(printable(text))


def _at(place: tuple[float, float], prefix: str = "") -> str:
    return f'{prefix}x="{place[0]:.2%}" {prefix}y="{place[1] * _HEIGHT:.1f}"'


def _revision_labels(points: Sequence[Point], places: Sequence[tuple[float, float]]) -> list[str]:
    """Name the first point, the middle one and the last. No more fit on a phone."""
    anchors = {len(points) // 2: "middle", 0: "start", len(points) - 1: "end"}
    labels = []
    for index, anchor in anchors.items():
        point, where = points[index], _at((places[index][0], 1))
        name = short_revision(point.revision, 7)[:12] or str(point.measured_at.date())
        labels.append(f'<text {where} dy="22" text-anchor="{anchor}">{_shown(name)}</text>')
    return labels


def _curve(places: Sequence[tuple[float, float]]) -> str:
    path = " ".join(f"{x * 1000:.1f},{y * 1000:.0f}" for x, y in places)
    pen = f'fill="none" stroke="{BETTER}" stroke-width="1.5" vector-effect="non-scaling-stroke"'
    box = 'viewBox="0 0 1000 1000" preserveAspectRatio="none" overflow="visible"'
    return f'<svg {box}><polyline points="{path}" {pen}/></svg>'


def _marks(point: Point, place: tuple[float, float], step: Change | None) -> list[str]:
    marks = []
    if step:
        colour, anchor = step_colour(step), "end" if place[0] > 0.5 else "start"
        style = f'text-anchor="{anchor}" font-weight="bold" fill="{colour}"'
        marks.append(f'<circle {_at(place, "c")} r="7" fill="none" stroke="{colour}"/>')
        marks.append(f'<text {_at(place)} dy="-12" {style}>{_shown(step.size_in_words)}</text>')
    if point.warning:
        marks.append(f'<text {_at(place)} dx="3" dy="-3" fill="{GREY}">?</text>')
    return marks


def _dot(point: Point, place: tuple[float, float], unit: str, radius: int) -> str:
    facts = quantity(point.value, unit), short_revision(point.revision), moment(point.measured_at)
    tip = _shown(joined(*facts, point.warning and "doubtful", by=", "))
    return f'<circle {_at(place, "c")} r="{radius}" fill="{BETTER}"><title>{tip}</title></circle>'
