"""Charts of results over time."""

from collections.abc import Sequence
from typing import Any

from benchfleet.agent.metrics import Metric
from benchfleet.agent.names import short_revision
from benchfleet.dashboard import vega
from benchfleet.dashboard.colours import BETTER, GREY, WORSE, NodeStyle
from benchfleet.dashboard.vega import Spec, doubt_marks, label, layer, mark, number, tips
from benchfleet.orchestrator.model.alerts import TimelinePoint
from benchfleet.orchestrator.model.wording import joined, moment, percent, quantity, scale_for

PICKED = "picked"  # The selection that a click on a point makes.
_TIPS = tips("node", "hardware", "value", "when", "revision", "note")
_ACROSS_TIME = {
    "field": "x",
    "type": "temporal",
    "title": None,
    "scale": {"type": "utc", "padding": 12},
    "axis": {"tickCount": 8},
}
_MOST_SAMPLES = 2000  # Of one process.


def history(
    rows: Sequence[TimelinePoint], nodes: NodeStyle, *, by_revision: bool, **options: Any
) -> None:
    """Draw series of one metric."""
    metric = rows[0].series.metric
    factor, unit = scale_for(max(row.point.value for row in rows), metric.unit)
    rows = sorted(rows, key=lambda row: row.point.order if by_revision else row.point.measured_at)
    revisions = dict.fromkeys(row.point.revision for row in rows)
    places = {name: place for place, name in enumerate(revisions)}
    points: list[dict[str, Any]] = [
        _point(row, factor)
        | {"x": places[row.point.revision] if by_revision else row.point.measured_at.isoformat()}
        for row in rows
    ]
    wide = 0 < 5 * min(own["y"] for own in points) < max(own["y"] for own in points)
    scale = ({"type": "log", "nice": False} if wide else {"zero": False}) | {"padding": 18}
    up = number("y", f"{unit} ({metric.direction})", scale=scale)
    across = _across_revisions(len(places)) if by_revision else _ACROSS_TIME
    names = {"name": "revisions", "value": [short_revision(name, 7) for name in places]}
    drawn = layer(points, *_marks(up, nodes, crowded=len(points) > 150), x=across)
    vega.show([drawn], 400, more={"params": [names]}, **options)


def _across_revisions(count: int) -> Spec:
    axis = {"values": list(range(0, count, count // 10 + 1)), "labelExpr": "revisions[datum.value]"}
    return number("x", "revision", axis=axis, scale={"padding": 12, "nice": False, "zero": False})


def _marks(up: Spec, nodes: NodeStyle, *, crowded: bool) -> list[Spec]:
    by_series = {"color": nodes["color"], "detail": label("series")}
    shade = {"condition": {"test": "datum.kind == 'regression'", "value": WORSE}, "value": BETTER}
    stepped = "datum.step != ''"
    spread = {"y": up | {"field": "low"}, "y2": {"field": "high"}, **by_series}
    dashed: Spec = {"color": GREY, "strokeDash": [4, 3], "strokeWidth": 1.5}
    uppermost = {"joinaggregate": [{"op": "max", "field": "y", "as": "top"}], "groupby": ["x"]}
    sizes = mark("text", "", {"y": up, "color": shade, "text": label("step")}, dx=-14, dy=-12)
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
    dots["params"] = [
        {"name": PICKED, "select": {"type": "point", "fields": ["result"], "toggle": False}}
    ]
    return [
        mark("area", "", spread, opacity=0.15),
        mark("rule", "datum.moved", {"tooltip": _TIPS}, **dashed),
        mark("line", "", {"y": up, **by_series}),
        mark("point", stepped, {"y": up, "color": shade}, size=260, strokeWidth=2, filled=False),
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
        "y": value,
        "low": value * (1 - spread),
        "high": value * (1 + spread),
        "value": quantity(point.value, series.metric.unit),
        "when": moment(point.measured_at),
        "revision": short_revision(point.revision) or "none",
        "step": percent(row.step.size, "{:+.0%}") if row.step else "",
        "kind": row.step.kind if row.step else "",
        "moved": bool(row.environment_change),
        "doubtful": bool(point.warning),
        "note": joined(row.environment_change, point.warning and f"doubtful: {point.warning}")
        or "none",
    }


def samples(rounds: Sequence[Sequence[float]], metric: Metric) -> None:
    factor, shown = scale_for(max(map(max, rounds)), metric.unit)
    points = (
        {"process": process, "x": sample / factor}
        for process, own in enumerate(rounds, 1)
        for sample in own[:_MOST_SAMPLES]
    )
    across = number("x", f"{shown} ({metric.direction})", scale={"zero": False})
    ticks = mark("tick", color=BETTER, thickness=2, size=18)
    down = {"field": "process", "type": "ordinal"}
    # The axis and the margins take about a hundred pixels of the height.
    vega.show([layer(points, ticks, x=across, y=down)], 26 * len(rounds) + 120)
