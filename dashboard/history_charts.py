"""Charts of results over time."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd
import streamlit as st

from benchfleet.agent.metrics import Metric
from benchfleet.agent.names import short_revision
from benchfleet.dashboard.charts import of
from benchfleet.dashboard.colours import BETTER, GREY, WORSE
from benchfleet.orchestrator.model.alerts import TimelinePoint
from benchfleet.orchestrator.model.wording import joined, moment, percent, quantity, scale_for

_TIPS = ("node", "hardware", "value", "when", "revision", "note")
PICKED = "picked"  # The selection that a click on a point makes.
_ACROSS_TIME = {
    "field": "x",
    "type": "temporal",
    "title": None,
    "scale": {"type": "utc", "padding": 12},
    "axis": {"tickCount": 8},
}


def show_history(
    rows: Sequence[TimelinePoint], nodes: Any, *, by_revision: bool, **options: Any
) -> None:
    """Draw series of one metric. This is plain Vega-Lite, since Altair would take 0.4 s for it."""
    metric = rows[0].series.metric
    factor, unit = scale_for(max(row.point.value for row in rows), metric.unit)
    rows = sorted(rows, key=lambda row: row.point.order if by_revision else row.point.measured_at)
    revisions = dict.fromkeys(row.point.revision for row in rows)
    places = {name: place for place, name in enumerate(revisions)}
    points = pd.DataFrame(_point(row, factor) for row in rows)
    points["x"] = [
        places[row.point.revision] if by_revision else row.point.measured_at.isoformat()
        for row in rows
    ]
    wide = bool(0 < 5 * points.y.min() < points.y.max())
    scale = {"type": "log" if wide else "linear", "zero": False, "nice": not wide, "padding": 18}
    up = _field("y", title=f"{unit} ({metric.better} is better)", scale=scale)
    chart = {
        "params": [{"name": "revisions", "value": [short_revision(name, 7) for name in places]}],
        "encoding": {"x": _across_revisions(len(places)) if by_revision else _ACROSS_TIME},
        "layer": _layers(up, *(channel.to_dict() for channel in nodes), crowded=len(points) > 150),
    }
    st.vega_lite_chart(points, chart, width="stretch", height=400, **options)


def _field(name: str, kind: str = "quantitative", **more: object) -> dict[str, object]:
    return {"field": name, "type": kind, **more}


def _across_revisions(count: int) -> dict[str, object]:
    axis = {"values": list(range(0, count, count // 10 + 1)), "labelExpr": "revisions[datum.value]"}
    scale = {"padding": 12, "nice": False, "zero": False}
    return _field("x", title="revision", axis=axis, scale=scale)


def _layers(up: object, colour: object, shape: object, *, crowded: bool) -> list[object]:
    tips = [_field(name, "nominal") for name in _TIPS]
    by_series = {"color": colour, "detail": _field("series", "nominal")}
    shade = {"condition": {"test": "datum.kind == 'regression'", "value": WORSE}, "value": BETTER}
    stepped = {"filter": "datum.step != ''"}
    band = {
        "mark": {"type": "area", "opacity": 0.15},
        "encoding": {"y": _field("low"), "y2": {"field": "high"}, **by_series},
    }
    environments = {
        "transform": [{"filter": "datum.moved"}],
        "mark": {"type": "rule", "color": GREY, "strokeDash": [4, 3], "strokeWidth": 1.5},
        "encoding": {"tooltip": tips},
    }
    line = {"mark": {"type": "line", "strokeWidth": 1.5}, "encoding": {"y": up, **by_series}}
    rings = {
        "transform": [stepped],
        "mark": {"type": "point", "size": 260, "strokeWidth": 2, "opacity": 1},
        "encoding": {"y": up, "color": shade},
    }
    uppermost = {"joinaggregate": [{"op": "max", "field": "y", "as": "top"}], "groupby": ["x"]}
    labels = {  # Only one at each place, or they would cover each other.
        "transform": [stepped, uppermost, {"filter": "datum.y == datum.top"}],
        "mark": {"type": "text", "dx": -14, "dy": -12, "align": "right", "fontWeight": "bold"},
        "encoding": {"y": up, "color": shade, "text": _field("step", "nominal")},
    }
    dot = {"type": "point", "filled": True, "opacity": 1, "cursor": "pointer"}
    dots = {
        "params": [
            {"name": PICKED, "select": {"type": "point", "fields": ["result"], "toggle": False}}
        ],
        "mark": dot | {"size": 22 if crowded else 55},
        "encoding": {"y": up, "color": colour, "shape": shape, "tooltip": tips},
    }
    return [band, environments, line, rings, labels, dots]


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
        "note": joined(row.environment_change, point.warning and f"doubtful: {point.warning}")
        or "none",
    }


def samples(rounds: Sequence[Sequence[float]], metric: Metric) -> Any:
    factor, shown = scale_for(max(map(max, rounds)), metric.unit)
    numbered, better = enumerate(rounds, 1), metric.better
    points = ({"process": number, "x": x / factor} for number, own in numbered for x in own[:2000])
    across = alt.X("x:Q", title=f"{shown} ({better} is better)", scale=alt.Scale(zero=False))
    chart = of(points).mark_tick(color=BETTER, thickness=2).encode(across, alt.Y("process:O"))
    return chart.properties(height=26 * len(rounds) + 70)
