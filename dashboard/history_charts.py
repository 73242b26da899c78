"""Charts of results over time."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchfleet.agent.metrics import Metric
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import vega
from benchfleet.dashboard.colours import BETTER, GREY, NodeStyle
from benchfleet.dashboard.vega import Spec, doubt_marks, label, layer, mark, number, tips
from benchfleet.orchestrator.model.alerts import TimelinePoint
from benchfleet.orchestrator.model.results import Point
from benchfleet.orchestrator.model.wording import joined, moment, quantity, scale_for
from benchfleet.orchestrator.reports.trends import step_colour, value_range

PICKED = "picked"  # The selection that a click on a point makes.
_TIPS = tips("node", "hardware", "value", "when", "revision", "note")
_ACROSS_TIME = {
    "field": "x",
    "type": "temporal",
    "title": None,
    "scale": {"type": "utc", "padding": 12},
    "axis": {"tickCount": 8},
}
_HEIGHT = 380
_MOST_SAMPLES = 2000  # Of one process.


def history(
    rows: Sequence[TimelinePoint],
    nodes: NodeStyle,
    *,
    by_revision: bool,
    picked: int | None = None,
    **options: Any,
) -> None:
    """Draw a timeline of one metric, with the `picked` result marked."""
    metric = rows[0].series.metric
    factor, unit = scale_for(max(row.point.value for row in rows), metric.unit)
    places = {row.column: row.point.revision for row in rows}
    points: list[dict[str, Any]] = [
        _point(row, factor)
        | {"x": row.column if by_revision else row.point.measured_at.isoformat()}
        | {"rank": rank if by_revision else row.point.measured_at.timestamp()}
        | {"is_picked": row.point.result == picked}
        for rank, row in enumerate(rows)
    ]
    wide = 0 < 5 * min(point["y"] for point in points) < max(point["y"] for point in points)
    least_range = [end / factor for end in value_range([row.point for row in rows])]
    linear = {"zero": False, "domain": {"unionWith": least_range}}
    scale = ({"type": "log", "nice": False} if wide else linear) | {"padding": 18}
    up = number("y", _axis_title(unit, metric), scale=scale)
    across = _across_revisions(len(places)) if by_revision else _ACROSS_TIME
    names = {"name": "revisions", "value": [short_revision(name, 7) for name in places.values()]}
    drawn = layer(points, *_marks(up, nodes, _dashes(rows), crowded=len(points) > 150), x=across)
    vega.show([drawn], _HEIGHT, more={"params": [names]}, **options)


def _axis_title(unit: str, metric: Metric) -> str:
    return f"{'count' if unit == '1' else unit} ({metric.direction})"


def _across_revisions(count: int) -> Spec:
    axis = {"values": list(range(0, count, count // 10 + 1)), "labelExpr": "revisions[datum.value]"}
    return number("x", "revision", axis=axis, scale={"padding": 12, "nice": False, "zero": False})


def _dashes(rows: Sequence[TimelinePoint]) -> Spec:
    """Return a channel that tells a node's series apart, if a node has several."""
    lines = {row.series.series: row.series.node for row in rows}
    if len({*lines.values()}) == len(lines):
        return {}
    return {"strokeDash": label("variant", legend={"symbolStrokeColor": GREY})}


def _marks(up: Spec, nodes: NodeStyle, dashes: Spec, *, crowded: bool) -> list[Spec]:
    by_series = {"color": nodes["color"], "detail": label("series")}
    shade = {"field": "step_colour", "type": "nominal", "scale": None}
    stepped = "datum.step != ''"
    spread = {"y": up | {"field": "low"}, "y2": {"field": "high"}, **by_series}
    dashed: Spec = {"color": GREY, "strokeDash": [4, 3], "strokeWidth": 1.5}
    uppermost = {"joinaggregate": [{"op": "max", "field": "y", "as": "top"}], "groupby": ["x"]}
    sizes = mark("text", "", {"y": up, "fill": shade, "text": label("step")}, dx=-14, dy=-12)
    sizes["mark"] |= {"align": "right", "fontWeight": "bold"}
    # Only one label at each place, or they would cover each other.
    sizes["transform"] = [{"filter": stepped}, uppermost, {"filter": "datum.y == datum.top"}]
    dots = mark(
        "point",
        "",
        {"y": up, **nodes, "tooltip": _TIPS},
        size=22 if crowded else 55,
        cursor="pointer",
    )
    nearest = {"type": "point", "fields": ["result"], "toggle": False, "nearest": True}
    dots["params"] = [{"name": PICKED, "select": nearest}]
    return [
        mark("area", "", spread, opacity=0.15),
        mark("rule", "datum.moved", {"tooltip": _TIPS}, **dashed),
        mark("rule", "datum.is_picked", color=GREY, strokeWidth=14, opacity=0.25),
        mark("line", "", {"y": up, "order": number("rank"), **by_series, **dashes}),
        mark("point", "datum.is_picked", {"y": up, **nodes}, size=200),
        mark("point", stepped, {"y": up, "stroke": shade}, size=260, strokeWidth=2, filled=False),
        sizes,
        doubt_marks(y=up),
        dots,
    ]


def _point(row: TimelinePoint, factor: float) -> dict[str, Any]:
    point, series = row.point, row.series
    value, spread = point.value / factor, min(point.spread or 0, 0.9)  # A band stays above 0.
    return {
        "result": point.result,
        "series": series.series,
        "node": series.node,
        "hardware": series.device or series.cpu_name or "unknown",
        "variant": joined(series.device or series.cpu_name, series.statistic, by=", ") or "unknown",
        "y": value,
        "low": value * (1 - spread),
        "high": value * (1 + spread),
        "value": quantity(point.value, series.metric.unit),
        "when": moment(point.measured_at),
        "revision": short_revision(point.revision) or "none",
        "step": row.step.size_in_words if row.step else "",
        "step_colour": step_colour(row.step) if row.step else GREY,
        "moved": bool(row.environment_change),
        "doubtful": bool(point.warning),
        "note": joined(row.environment_change, point.warning and f"doubtful: {point.warning}")
        or "none",
    }


def clocks(lines: Mapping[str, Sequence[Point]]) -> None:
    points = (
        {"x": point.measured_at.isoformat(), "y": point.value / 1e9, "line": name, "run": point.run}
        for name, of_line in lines.items()
        for point in of_line
    )
    up = number("y", "GHz", scale={"zero": False, "padding": 12})
    channels = {"x": _ACROSS_TIME, "y": up, "color": label("line"), "tooltip": tips("run", "line")}
    vega.show([layer(points, mark("line"), mark("point", size=22), **channels)], 240)


def samples(rounds: Sequence[Sequence[float]], metric: Metric) -> None:
    factor, shown = scale_for(max(map(max, rounds)), metric.unit)
    points = (
        {"process": process, "x": sample / factor}
        for process, of_process in enumerate(rounds, 1)
        for sample in of_process[:_MOST_SAMPLES]
    )
    across = number("x", _axis_title(shown, metric), scale={"zero": False})
    ticks = mark("tick", color=BETTER, thickness=2, size=18)
    down = {"field": "process", "type": "ordinal"}
    # The axis and the margins take about a hundred pixels of the height.
    vega.show([layer(points, ticks, x=across, y=down)], 26 * len(rounds) + 120)
