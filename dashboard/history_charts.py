"""Charts of results over time."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from benchfleet.dashboard.charts import of
from benchfleet.dashboard.colours import BETTER, GREY, WORSE
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.reports.units import moment, percent, quantity, scale_for

PICKED = "picked"  # The selection that a click on a point makes.


def history(
    rows: Sequence[Row], nodes: Any, better: str, *, by_revision: bool, height: int = 400
) -> Any:
    """From the rows of `history_sheet`."""
    factor, unit = scale_for(max(row["value"] for row in rows), rows[0]["unit"])
    ordered = sorted(rows, key=lambda row: ((by_revision and row["position"]) or 0, row["time"]))
    places = {name: at for at, name in enumerate(dict.fromkeys(row["revision"] for row in ordered))}
    points = [
        _point(row, factor)
        | {"x": places[row["revision"]] if by_revision else row["time"].isoformat()}
        for row in ordered
    ]
    across = alt.X(
        "x:T", title=None, scale=alt.Scale(type="utc", padding=12), axis=alt.Axis(tickCount=8)
    )
    if by_revision:
        names = [str(name)[:7] for name in places]
        labels = alt.Axis(
            values=list(range(0, len(names), len(names) // 10 + 1)),
            labelExpr="revisions[datum.value]",
        )
        across = alt.X(
            "x:Q",
            title="revision",
            axis=labels,
            scale=alt.Scale(padding=12, nice=False, zero=False),
        )
    values = [point["y"] for point in points]
    wide = min(values) > 0 and max(values) > 5 * min(values)
    scale = alt.Scale(type="log" if wide else "linear", zero=False, nice=not wide, padding=18)
    up = alt.Y("y:Q", title=f"{unit} ({better} is better)", scale=scale)
    base, colour = of(points).encode(across), nodes[0]
    band = base.mark_area(opacity=0.15).encode(
        alt.Y("low:Q"), alt.Y2("high:Q"), colour, detail="series:N"
    )
    line = base.mark_line(strokeWidth=1.5).encode(up, colour, detail="series:N")
    tips = ["node:N", "hardware:N", "value:N", "when:N", "revision:N", "note:N"]
    dots = base.mark_point(
        filled=True, opacity=1, size=22 if len(points) > 150 else 55, cursor="pointer"
    )
    dots = dots.encode(up, *nodes, tooltip=tips).add_params(
        alt.selection_point(PICKED, fields=["result"], toggle=False)
    )
    steps = base.transform_filter("datum.step != ''").encode(up, tooltip=tips)
    marks = [
        layer
        for kind, shade in (("regression", WORSE), ("improvement", BETTER))
        for own in [steps.transform_filter(alt.datum.kind == kind)]
        for layer in (
            own.mark_point(size=260, strokeWidth=2, color=shade, opacity=1),
            # Only the uppermost at each place is labelled, or labels would cover each other.
            own.transform_joinaggregate(top="max(y)", groupby=["x"])
            .transform_filter("datum.y == datum.top")
            .mark_text(dx=-14, dy=-12, align="right", color=shade, fontWeight="bold")
            .encode(text="step:N"),
        )
    ]
    moved = base.transform_filter("datum.moved").mark_rule(
        color=GREY, strokeDash=[4, 3], strokeWidth=1.5
    )
    chart = alt.layer(band, moved.encode(tooltip=tips), line, *marks, dots).properties(
        height=height
    )
    return chart.add_params(alt.param("revisions", value=names)) if by_revision else chart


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
        "revision": (row["revision"] or "none")[:12],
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
