"""Charts of one machine against its limits."""

from collections.abc import Mapping, Sequence
from typing import Any

from benchfleet.dashboard import vega
from benchfleet.dashboard.colours import BETTER, GREY, NodeStyle
from benchfleet.dashboard.vega import doubt_marks, label, layer, logarithmic, mark, number, tips
from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.gpu.names import SHARE_OF
from benchfleet.orchestrator.model.results import CacheLevel, Result
from benchfleet.orchestrator.model.speeds import GpuRoofline, Roofline
from benchfleet.orchestrator.model.wording import main_rate, percent, quantity, times

_SIZE_LABEL = (
    "datum.value >= pow(2, 30) ? datum.value / pow(2, 30) + ' GiB' : "
    "datum.value >= pow(2, 20) ? datum.value / pow(2, 20) + ' MiB' : datum.value / 1024 + ' KiB'"
)


def size_curves(
    rows: Sequence[Result],
    levels: Sequence[CacheLevel] = (),
    *,
    latency: bool = False,
    nodes: NodeStyle | None = None,
) -> None:
    """Draw bandwidth or latency against size: a line for each operator, or for each node."""
    points: list[dict[str, Any]] = [
        {
            "case": row.case,
            "node": row.node,
            "bytes": row.params["bytes"],
            "y": (row.value or 0) * 1e9 if latency else row.rates["bytes/s"] / 1e9,
            "result": quantity(row.value, "s") if latency else main_rate(row.rates),
            "line": " ".join(row.case.split("/")[1:2] + row.case.split("/")[3:]),
            "doubtful": bool(row.warning),
        }
        for row in rows
    ]
    sizes = [point["bytes"] for point in points]
    ticks = [1 << power for power in range(10, 42, 2) if min(sizes) <= 1 << power <= max(sizes)]
    scale, axis = (
        {"type": "log", "base": 2, "nice": False},
        {"values": ticks, "labelExpr": _SIZE_LABEL},
    )
    size = number("bytes", "bytes per thread", scale=scale, axis=axis)
    title = "ns per load (lower is better)" if latency else "GB/s (higher is better)"
    # A line through two or three sizes would suggest a curve that was not measured.
    counted = {"joinaggregate": [{"op": "count", "as": "sizes"}], "groupby": ["line", "node"]}
    curve = mark("line") | {"transform": [counted, {"filter": "datum.sizes > 3"}]}
    dots = mark("point", encoding={"shape": nodes["shape"]} if nodes else {}, size=30)
    colour = nodes["color"] if nodes else label("line", sort=["read"])
    height = logarithmic("y", [point["y"] for point in points], title)
    channels = {"x": size, "y": height, "color": colour, "tooltip": tips("node", "case", "result")}
    caches = (
        {"bytes": level.size, "name": f"{level.name} {format_bytes(level.size)}"}
        for level in levels
        if level.size
    )
    names = mark(
        "text",
        "",
        {"text": label("name")},
        align="right",
        dx=-4,
        dy=8 if latency else -8,
        y=0 if latency else "height",
        color=GREY,
    )
    edges = layer(caches, mark("rule", color=GREY, strokeDash=[2, 3]), names, x=size)
    vega.show([layer(points, curve, dots, doubt_marks(), **channels), edges])


def roofline(roofs: Roofline) -> None:
    lines = {f"{name} roof": (slope, roofs.peak) for name, slope in roofs.slopes.items()}
    peaks = {f"peak {quantity(roofs.peak, 'flop/s')}": roofs.peak}
    _roofline(lines, peaks, roofs.kernels, "op", "f32 GFLOP/s")


def gpu_roofline(roofs: GpuRoofline, bandwidth: float) -> None:
    lines = {dtype: (bandwidth, max(best.rates.values())) for dtype, best in roofs.products.items()}
    top = max(lines, key=lines.__getitem__)  # The roofs of two types may lie too close to label.
    peaks = {f"{top} {main_rate(roofs.products[top].rates)}": lines[top][1]}
    _roofline(lines, peaks, roofs.kernels, "dtype", "G operations/s")


def _roofline(
    lines: Mapping[str, tuple[float, float]],
    labels: Mapping[str, float],
    kernels: Sequence[tuple[Result, float]],
    colour_by: str,
    unit: str,
) -> None:
    """Draw a roof for each bandwidth and peak, and a dot for each product under them."""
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
        | {"x": intensity, "y": max(result.rates.values()) / 1e9, "doubtful": bool(result.warning)}
        for result, intensity in kernels
    ]
    names, heights = ([point[key] for point in (*corners, *dots)] for key in ("name", "y"))
    axes = {
        "x": logarithmic("x", [left, right], "operations per byte touched"),
        "y": logarithmic("y", [*heights, 1.3 * max(heights)], f"{unit} (higher is better)"),
        "color": label("name", scale={"domain": list(dict.fromkeys(names))}),
    }
    products = layer(dots, mark("point"), doubt_marks(), **axes, tooltip=tips("case", "rate"))
    written = ({"text": text, "x": right, "y": peak / 1e9} for text, peak in labels.items())
    texts = mark("text", "", {"text": label("text")}, align="right", dy=-8, color=GREY)
    on_roofs = layer(written, texts, x=axes["x"], y=axes["y"])
    vega.show([layer(corners, mark("line"), **axes), products, on_roofs])


def scaling(speedups: Mapping[str, Mapping[int, float]], doubtful: Sequence[Result]) -> None:
    most = max(map(max, speedups.values()))
    warned = {(row.case.partition("/threads=")[0], row.threads) for row in doubtful}
    points = (
        {"case": case, "threads": threads, "y": speedup, "speed-up": times(speedup)}
        | {"doubtful": bool({(case, 1), (case, threads)} & warned)}
        for case, by_threads in speedups.items()
        for threads, speedup in by_threads.items()
    )
    whole, scale = {"tickMinStep": 1, "format": "d"}, {"domain": [1, most], "nice": False}
    axes = {
        "x": number("threads", "threads", axis=whole, scale=scale),
        "y": number("y", "speed-up (higher is better)"),
    }
    perfect = ({"threads": count, "y": count} for count in (1, most))
    ideal = layer(perfect, mark("line", color=GREY, strokeDash=[3, 3]), **axes)
    marks, told = (mark("line"), mark("point"), doubt_marks()), tips("case", "threads", "speed-up")
    colour = label("case", legend={"columns": 2})
    vega.show([ideal, layer(points, *marks, **axes, color=colour, tooltip=told)])


def shares(rows: Sequence[Result]) -> None:
    """Draw the share of its limit that each result reaches."""
    bars = (
        {"name": row.case.removesuffix("/threads=all"), "share": row.limit.share}
        | {"text": percent(row.limit.share) + (" ?" if row.warning else "")}
        | {"detail": f"{main_rate(row.rates)}; limit: {row.limit.source}"}
        | {"doubtful": bool(row.warning)}
        for row in rows
        if row.limit
    )
    title = "of this machine's own limit (higher is better)"
    across = number("share", title, axis={"format": "%", "tickCount": 6})
    texts = mark("text", "", {"text": label("text")}, align="left", dx=4, color=GREY)
    channels = {"x": across, "y": label("name", sort=None), "tooltip": tips("name", "detail")}
    vega.show([layer(bars, mark("bar", color=BETTER), texts, **channels)], 24 * len(rows) + 90)


def device_shares(rows: Sequence[Result]) -> None:
    """Draw each device's part of each batched product, the fastest set of devices first."""
    parts = (
        {"set": row.case.removeprefix("matmul/batched/f32/"), "share": percent(share)}
        | {"device": name.removeprefix(SHARE_OF), "x": row.rates["flop/s"] * share / 1e9}
        for row in sorted(rows, key=lambda row: -row.rates["flop/s"])
        for name, share in (row.counters or {}).items()
        if name.startswith(SHARE_OF)
    )
    channels = {
        "x": number("x", "GFLOP/s, transfers included (higher is better)", axis={"tickCount": 8}),
        "y": label("set", sort=None),
        "color": label("device"),
        "tooltip": tips("set", "device", "share"),
    }
    vega.show([layer(parts, mark("bar"), **channels)], 30 * len(rows) + 130)
