"""Charts of results over time."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd
import streamlit as st

from benchfleet.agent.names import short_revision
from benchfleet.dashboard.charts import of
from benchfleet.dashboard.colours import BETTER, GREY, WORSE
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.reports.units import moment, percent, quantity, scale_for

PICKED = "picked"  # The selection that a click on a point makes.
_ACROSS_TIME = {
    "field": "x",
    "type": "temporal",
    "title": None,
    "scale": {"type": "utc", "padding": 12},
    "axis": {"tickCount": 8},
}


def show_history(
    rows: Sequence[Row], nodes: Any, better: str, *, by_revision: bool, **options: Any
) -> None:
    """From the rows of `history_sheet`. It is plain Vega-Lite: Altair would take 0.4 s for it."""
    factor, unit = scale_for(max(row["value"] for row in rows), rows[0]["unit"])
    ordered = sorted(rows, key=lambda row: ((by_revision and row["position"]) or 0, row["time"]))
    places = {name: at for at, name in enumerate(dict.fromkeys(row["revision"] for row in ordered))}
    points = pd.DataFrame(
        _point(row, factor)
        | {"x": places[row["revision"]] if by_revision else row["time"].isoformat()}
        for row in ordered
    )
    wide = bool(0 < 5 * points.y.min() < points.y.max())
    scale = {"type": "log" if wide else "linear", "zero": False, "nice": not wide, "padding": 18}
    up = _field("y", title=f"{unit} ({better} is better)", scale=scale)
    chart = {
        "params": [{"name": "revisions", "value": [short_revision(name, 7) for name in places]}],
        "encoding": {"x": _across_revisions(len(places)) if by_revision else _ACROSS_TIME},
        "layer": _layers(up, *(it.to_dict() for it in nodes), crowded=len(points) > 150),
    }
    st.vega_lite_chart(points, chart, width="stretch", height=400, **options)


def _field(name: str, kind: str = "quantitative", **more: object) -> dict[str, object]:
    return {"field": name, "type": kind, **more}


def _across_revisions(count: int) -> dict[str, object]:
    axis = {"values": list(range(0, count, count // 10 + 1)), "labelExpr": "revisions[datum.value]"}
    scale = {"padding": 12, "nice": False, "zero": False}
    return _field("x", title="revision", axis=axis, scale=scale)


def _layers(up: object, colour: object, shape: object, *, crowded: bool) -> list[object]:
    tips = [
        _field(it, "nominal") for it in ("node", "hardware", "value", "when", "revision", "note")
    ]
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


def _point(row: Row, factor: float) -> dict[str, Any]:
    value, spread = row["value"] / factor, min(row["spread"] or 0, 0.9)
    notes = (row["environment"], row["doubt"] and f"doubtful: {row['doubt']}")
    return {
        **{name: row[name] for name in ("result", "series", "node")},
        "hardware": row["hardware"] or "unknown",
        "y": value,
        "low": value * (1 - spread),
        "high": value * (1 + spread),
        "value": quantity(row["value"], row["unit"]),
        "when": moment(row["time"]),
        "revision": short_revision(row["revision"]) or "none",
        "step": percent(row["step"], "{:+.0%}"),
        "kind": row["kind"] or "",
        "moved": bool(row["environment"]),
        "note": "; ".join(filter(None, notes)) or "none",
    }


def samples(rounds: Sequence[Sequence[float]], unit: str, better: str) -> Any:
    factor, shown = scale_for(max(map(max, rounds)), unit)
    points = (
        {"process": at, "x": it / factor} for at, own in enumerate(rounds, 1) for it in own[:2000]
    )
    across = alt.X("x:Q", title=f"{shown} ({better} is better)", scale=alt.Scale(zero=False))
    chart = of(points).mark_tick(color=BETTER, thickness=2).encode(across, alt.Y("process:O"))
    return chart.properties(height=26 * len(rounds) + 70)
