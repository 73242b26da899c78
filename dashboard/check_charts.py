"""Charts of checks: a whole fleet's parts, the latencies between cores, and a soak."""

import math
from collections.abc import Mapping, Sequence

from benchfleet.agent.parts.messages import Kind
from benchfleet.dashboard import vega
from benchfleet.dashboard.colours import BETTER, GREY, WORSE
from benchfleet.dashboard.vega import label, layer, mark, number, tips
from benchfleet.orchestrator.model.checks import CheckVerdict, NodeCheck
from benchfleet.orchestrator.model.wording import natural_order, scale_for
from benchfleet.orchestrator.reports.checks import TITLES

_SHADES = {
    CheckVerdict.OK: f"{BETTER}40",
    CheckVerdict.UNKNOWN: f"{GREY}90",
    CheckVerdict.FAULTY: WORSE,
}
_MOST_CELLS = 96  # Along a matrix. Beyond that, a cell shows the worst of some neighbours.


def fleet(summaries: Mapping[str, NodeCheck]) -> None:
    """Draw nodes across in order of name, so that a bad rack stands together, and parts down."""
    names = sorted(summaries, key=natural_order)
    cells = [
        {
            "place": place,
            "next": place + 1,
            "node": name,
            "part": TITLES.get(Kind(kind), kind),
            "verdict": standing.verdict,
            "note": standing.reason or "none",
        }
        for place, name in enumerate(names)
        for kind, standing in summaries[name].kinds.items()
    ]
    ticks = {
        "values": list(range(0, len(names), len(names) // 8 + 1)),
        "labelExpr": "nodes[datum.value]",
    }
    channels = {
        "x": number("place", axis=ticks | {"grid": False}, scale={"nice": False}),
        "y": label(
            "part", sort=[TITLES.get(kind, kind) for kind in Kind], scale={"paddingInner": 0.15}
        ),
        "color": label(
            "verdict",
            scale={"domain": list(_SHADES), "range": list(_SHADES.values())},
            legend={"symbolStrokeWidth": 0},
        ),
        "tooltip": tips("node", "part", "verdict", "note"),
    }
    to_next = {"x2": {"field": "next"}}
    # Among a thousand nodes one is a pixel wide, so a fault gets an outline too.
    faults = mark("rect", "datum.verdict == 'faulty'", to_next, stroke=WORSE, strokeWidth=3)
    drawn = layer(cells, mark("rect", "", to_next), faults, **channels)
    height = 130 + 24 * len({cell["part"] for cell in cells})
    vega.show([drawn], height, more={"params": [{"name": "nodes", "value": names}]})


def latencies(cpus: Sequence[int], nanoseconds: Sequence[Sequence[float]]) -> None:
    step = math.ceil(len(cpus) / _MOST_CELLS)
    starts = range(0, len(cpus), step)
    cells = [
        {"from": cpus[row], "to": cpus[column], "ns": worst}
        for row in starts
        for column in starts
        if (
            worst := max(
                max(line[column : column + step]) for line in nanoseconds[row : row + step]
            )
        )
    ]
    x, y = (
        {"field": end, "type": "ordinal", "title": f"{end} core", "axis": {"labelAngle": 0}}
        for end in ("to", "from")
    )
    shade = number("ns", "ns", scale={"scheme": "viridis", "zero": True}, legend={"title": "ns"})
    vega.show(
        [layer(cells, mark("rect"), x=x, y=y, color=shade, tooltip=tips("from", "to", "ns"))], 460
    )


def soak(curve: Mapping[str, Sequence[float | None]]) -> None:
    for unit in ("flop/s", "Hz", "°C"):
        known = [
            (time, value)
            for time, value in zip(curve["seconds"], curve[unit], strict=True)
            if value
        ]
        if known:
            factor, shown = scale_for(max(value for _, value in known), unit)
            points = ({"x": time, "y": value / factor} for time, value in known)
            channels = {"x": number("x", "seconds"), "y": number("y", shown)}
            vega.show([layer(points, mark("line", color=BETTER), **channels)], 190)
