"""Charts of speeds, and what all charts share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd
import streamlit as st

from benchfleet.dashboard.colours import BETTER, GREY, PALETTE
from benchfleet.kernels.gpu.names import SHARE_OF
from benchfleet.orchestrator.model.results import CacheLevel, Result
from benchfleet.orchestrator.model.speeds import GpuRoofline, Roofline, Speed
from benchfleet.orchestrator.model.wording import main_rate, quantity, times

_SIZE_LABEL = (
    "datum.value >= pow(2, 30) ? datum.value / pow(2, 30) + ' GiB' : "
    "datum.value >= pow(2, 20) ? datum.value / pow(2, 20) + ' MiB' : datum.value / 1024 + ' KiB'"
)
_RATIO_LABEL = "format(datum.value, '~g') + '×'"
_BELOW = alt.Legend(title=None, orient="bottom", labelLimit=320)


def of(points: Iterable[Mapping[str, object]]) -> Any:
    """Return a chart of plain rows. Inline, Altair would check each against its schema."""
    return alt.Chart(pd.DataFrame(list(points)))


def show(chart: Any, **options: Any) -> Any:
    return st.altair_chart(chart, width="stretch", **options)


def _round_values(low: float, high: float) -> list[float]:
    """Return ticks for a logarithmic axis."""
    steps = (1, 1.5, 2, 3, 5, 7) if high / low < 8 else (1, 2, 5) if high / low < 500 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [step * 10.0**power for power in powers for step in steps]


def _log_axis(channel: Any, values: Sequence[float], title: str) -> Any:
    low, high = min(values) / 1.15, max(values) * 1.15
    axis = alt.Axis(values=_round_values(low, high), format="~f", title=title)
    return channel.scale(type="log", nice=False, domain=[low, high]).axis(axis)


def size_curves(
    rows: Sequence[Result],
    levels: Sequence[CacheLevel] = (),
    *,
    latency: bool = False,
    nodes: Any = None,
) -> Any:
    """Chart bandwidth or latency against size: a line for each operator, or for each node."""
    points: list[dict[str, Any]] = [
        {
            "case": row.case,
            "node": row.node,
            "bytes": row.params["bytes"],
            "y": (row.value or 0) * 1e9 if latency else row.rates["bytes/s"] / 1e9,
            "result": quantity(row.value, "s") if latency else main_rate(row.rates),
            "line": " ".join(row.case.split("/")[1:2] + row.case.split("/")[3:]),
        }
        for row in rows
    ]
    sizes = [point["bytes"] for point in points]
    ticks = [1 << power for power in range(10, 42, 2) if min(sizes) <= 1 << power <= max(sizes)]
    size = alt.X("bytes:Q", title="bytes per thread").scale(type="log", base=2, nice=False)
    size = size.axis(values=ticks, labelExpr=_SIZE_LABEL)
    title = "ns per load (lower is better)" if latency else "GB/s (higher is better)"
    by_line = alt.Color("line:N", sort=["read"], legend=_BELOW).scale(range=PALETTE)
    colour = nodes[0] if nodes else by_line
    height = _log_axis(alt.Y("y:Q"), [point["y"] for point in points], title)
    base = of(points).encode(size, height, colour, tooltip=["node:N", "case:N", "result:N"])
    # A line through two or three sizes would suggest a curve that was not measured.
    dense = base.transform_joinaggregate(sizes="count()", groupby=["line", "node"])
    dots = base.mark_point(size=30, opacity=1, filled=True).encode(*nodes[1:] if nodes else ())
    chart = dense.transform_filter("datum.sizes > 3").mark_line() + dots
    if marks := [{"bytes": level.size, "name": level.name} for level in levels if level.size]:
        edges = of(marks).encode(size)
        chart += edges.mark_rule(color=GREY, strokeDash=[2, 3])
        names = edges.mark_text(align="right", dx=-4, dy=-8, y="height", color=GREY)
        chart += names.encode(text="name:N")
    return chart.properties(height=340)


def ratios(rows: Sequence[Speed], title: str, nodes: Any = None) -> Any:
    """Chart a dot and an interval for each speed, on a line for each name."""
    points = [vars(row) | {"node": row.of, "speed": times(row.value)} for row in rows]
    ends = [end or 1 for row in rows for end in (row.value, row.low, row.high)]
    low, high = min(1 / 1.06, min(ends) / 1.06), max(1.06, max(ends) * 1.06)
    wide = high / low > 2.5  # Then the axis is logarithmic.
    ticks = _round_values(low, high) if wide else alt.Undefined
    axis = alt.Axis(values=ticks, labelExpr=_RATIO_LABEL, tickCount=6, grid=True)
    lines = list(dict.fromkeys(row.name for row in rows))
    axis.orient = "top" if len(lines) > 12 else "bottom"  # Or it would be out of view.
    scale = alt.Scale(type="log" if wide else "linear", domain=[low, high], nice=False, zero=False)
    across = alt.X("value:Q", title=f"{title} (higher is faster)", scale=scale, axis=axis)
    parted = alt.Axis(labelLimit=330, grid=True, tickBand="extent")
    down = alt.Y("name:N", title=None, sort=lines, axis=parted)
    base = of(points).encode(down, tooltip=["name:N", "of:N", "speed:N"])
    lanes = len({row.of for row in rows})
    if nodes:
        base = base.encode(nodes[0], *([alt.YOffset("node:N")] if lanes > 1 else []))
    spans = base.transform_filter("isValid(datum.low)").mark_rule(strokeWidth=2, color=BETTER)
    dots = base.mark_point(size=70, filled=True, opacity=1, color=BETTER)
    parity = of([{"value": 1}]).mark_rule(color=GREY).encode(across)
    chart = parity + spans.encode(alt.X("low:Q"), alt.X2("high:Q"))
    chart += dots.encode(across, *nodes[1:] if nodes else ())
    return chart.properties(height=len(lines) * min(70, 16 + 11 * lanes) + (140 if nodes else 70))


def levels(rows: Sequence[Speed]) -> Any:
    order = list(dict.fromkeys(row.of for row in rows))
    cases = list(dict.fromkeys(row.name for row in rows))
    title = "speed against the lowest level (higher is faster)"
    bars = of(vars(row) | {"speed": times(row.value)} for row in rows).mark_bar()
    return bars.encode(
        alt.X("value:Q", title=title).axis(tickCount=8),
        alt.Y("name:N", title=None, sort=cases, axis=alt.Axis(labelLimit=330)),
        alt.YOffset("of:N", sort=order),
        alt.Color("of:N", sort=order, legend=_BELOW).scale(range=PALETTE),
        tooltip=["name:N", "of:N", "speed:N"],
    ).properties(height=20 * len(rows) + 120)


def roofline(roofs: Roofline) -> Any:
    lines = {f"{name} roof": (slope, roofs.peak) for name, slope in roofs.slopes.items()}
    return _roofline(lines, roofs.kernels, "op", "f32 GFLOP/s")


def gpu_roofline(roofs: GpuRoofline, bandwidth: float) -> Any:
    lines = {dtype: (bandwidth, max(own.rates.values())) for dtype, own in roofs.products.items()}
    return _roofline(lines, roofs.kernels, "dtype", "G operations/s")


def _roofline(
    lines: Mapping[str, tuple[float, float]],
    kernels: Sequence[tuple[Result, float]],
    colour_by: str,
    unit: str,
) -> Any:
    """Chart a roof for each bandwidth and peak, and a dot for each product under them."""
    span = [0.25, 4.0, *(intensity for _, intensity in kernels)]
    span += [peak / slope for slope, peak in lines.values()]
    left, right = min(span) / 2, max(span) * 2
    corners: list[dict[str, Any]] = [
        {"name": name, "x": x, "y": min(peak, slope * x) / 1e9}
        for name, (slope, peak) in lines.items()
        for x in (left, peak / slope, right)
    ]
    dots = [
        {"name": result.params[colour_by], "case": result.case, "rate": main_rate(result.rates)}
        | {"x": intensity, "y": max(result.rates.values()) / 1e9}
        for result, intensity in kernels
    ]
    names, heights = ([point[key] for point in (*corners, *dots)] for key in ("name", "y"))
    axes = (
        _log_axis(alt.X("x:Q"), [left, right], "operations per byte touched"),
        _log_axis(alt.Y("y:Q"), heights, f"{unit} (higher is better)"),
        alt.Color("name:N", legend=_BELOW).scale(domain=list(dict.fromkeys(names)), range=PALETTE),
    )
    chart, tips = of(corners).mark_line().encode(*axes), ["case:N", "rate:N"]
    if dots:
        chart += of(dots).mark_circle(size=70, opacity=0.9).encode(*axes, tooltip=tips)
    return chart.properties(height=340)


def scaling(speedups: Mapping[str, Mapping[int, float]]) -> Any:
    most = max(map(max, speedups.values()))
    points = (
        {"case": case, "threads": threads, "speedup": speedup}
        for case, own in speedups.items()
        for threads, speedup in own.items()
    )
    across = alt.X("threads:Q").axis(tickMinStep=1, format="d").scale(domain=[1, most], nice=False)
    up = alt.Y("speedup:Q", title="speed-up (higher is better)")
    ideal = of({"threads": count, "speedup": count} for count in (1, most)).encode(across, up)
    colour = alt.Color("case:N").legend(title=None, orient="bottom", columns=2, labelLimit=260)
    tips = ["case:N", "threads:Q", alt.Tooltip("speedup:Q", format=".2f")]
    lines = of(points).encode(across, up, colour.scale(range=PALETTE), tooltip=tips)
    chart = ideal.mark_line(color=GREY, strokeDash=[3, 3]) + lines.mark_line(point=True)
    return chart.properties(height=340)


def shares(rows: Sequence[Result]) -> Any:
    """Chart the share of its limit that each result reaches."""
    bars = (
        {"name": row.case.removesuffix("/threads=all"), "share": row.limit.share}
        | {"detail": f"{main_rate(row.rates)}; limit: {row.limit.source}"}
        for row in rows
        if row.limit
    )
    title = "of this machine's own limit (higher is better)"
    base = of(bars).encode(
        alt.X("share:Q", title=title, axis=alt.Axis(format="%", tickCount=6)),
        alt.Y("name:N", title=None, sort=None, axis=alt.Axis(labelLimit=360)),
        tooltip=["name:N", alt.Tooltip("share:Q", format=".0%"), "detail:N"],
    )
    whole = of([{"share": 1}]).mark_rule(color=GREY).encode(x="share:Q")
    return (base.mark_bar(color=BETTER) + whole).properties(height=22 * len(rows) + 70)


def device_shares(rows: Sequence[Result]) -> Any:
    """Chart each device's part of each batched product, the fastest set of devices first."""
    parts = (
        {"set": f"{row.params['device']}, {row.case.split('/')[3]}", "share": share}
        | {"device": name.removeprefix(SHARE_OF), "x": row.rates["flop/s"] * share / 1e9}
        for row in sorted(rows, key=lambda row: -row.rates["flop/s"])
        for name, share in (row.counters or {}).items()
        if name.startswith(SHARE_OF)
    )
    bars = of(parts).encode(
        alt.X("x:Q", title="GFLOP/s, transfers included (higher is better)").axis(tickCount=8),
        alt.Y("set:N", title=None, sort=None, axis=alt.Axis(labelLimit=400)),
        alt.Color("device:N", legend=_BELOW).scale(range=PALETTE),
        tooltip=["set:N", "device:N", alt.Tooltip("share:Q", format=".0%")],
    )
    return bars.mark_bar().properties(height=30 * len(rows) + 130)
