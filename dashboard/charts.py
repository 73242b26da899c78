"""Altair charts."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from benchfleet.orchestrator.analysis.caches import CacheLevel
from benchfleet.orchestrator.reports.sheet import Row
from benchfleet.orchestrator.reports.units import main_rate, quantity

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999"]
_SIZE_LABEL = (
    "datum.value >= pow(2, 30) ? datum.value / pow(2, 30) + ' GiB' : "
    "datum.value >= pow(2, 20) ? datum.value / pow(2, 20) + ' MiB' : datum.value / 1024 + ' KiB'"
)


def size_curves(rows: Sequence[Row], levels: Sequence[CacheLevel], *, latency: bool) -> Any:
    """Bandwidth or latency against size: a line for each operator and setting."""
    points = [
        {
            "case": row["case"],
            "bytes": row["params"]["bytes"],
            "y": row["value"] * 1e9 if latency else row["rates"]["bytes/s"] / 1e9,
            "result": quantity(row["value"], "s") if latency else main_rate(row["rates"]),
            "op": row["params"]["op"],
            "setting": ", ".join(row["case"].split("/")[3:]) or "one thread",
        }
        for row in rows
    ]
    sizes = [point["bytes"] for point in points]
    ticks = [1 << power for power in range(10, 42, 2) if min(sizes) <= 1 << power <= max(sizes)]
    size = alt.X("bytes:Q", title="bytes per thread").scale(type="log", base=2, nice=False)
    size = size.axis(values=ticks, labelExpr=_SIZE_LABEL)
    title = "ns per load (lower is better)" if latency else "GB/s (higher is better)"
    base = alt.Chart({"values": points}).encode(
        size,
        alt.Y("y:Q", title=title).scale(type="log", nice=False, padding=24),
        alt.Color("op:N", title=None, sort=["read"]).scale(range=_COLOURS),
        tooltip=["case:N", "result:N"],
    )
    # A line through two or three sizes would suggest a curve that was not measured.
    dense = base.transform_joinaggregate(sizes="count()", groupby=["op", "setting"])
    dashes = alt.StrokeDash("setting:N", title=None).legend(symbolStrokeColor="gray")
    lines = dense.transform_filter("datum.sizes > 3").mark_line().encode(dashes)
    lines += base.mark_circle(size=36, opacity=1)
    marks = [{"bytes": level.size, "name": level.name} for level in levels if level.size]
    edges = alt.Chart({"values": marks}).encode(size)
    labels = edges.mark_text(align="right", dx=-4, y=8, color="gray").encode(text="name:N")
    return (lines + edges.mark_rule(color="gray", strokeDash=[2, 3]) + labels).properties(
        height=380
    )
