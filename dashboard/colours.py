"""Colours that colour-blind readers can tell apart, on a light page or a dark one."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import altair as alt

from benchfleet.orchestrator.records import NodeRecord

# Okabe and Ito's, without their black and yellow.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999"]
BETTER, WORSE, GREY = PALETTE[0], PALETTE[5], "#888888"

_SHAPES = [
    "circle",
    "square",
    "diamond",
    "cross",
    "triangle-up",
    "triangle-down",
    "triangle-left",
    "triangle-right",
]


def by_node(nodes: Sequence[NodeRecord], shown: Collection[str]) -> tuple[Any, Any]:
    """A colour and a shape. They follow a node's id, so it keeps them on every page."""
    chosen = [node for node in nodes if node.name in shown]
    names, places = [it.name for it in chosen], [divmod(it.id - 1, len(PALETTE)) for it in chosen]
    legend = alt.Legend(title=None, orient="bottom", columns=4, labelLimit=150, symbolOpacity=1)
    colours = alt.Scale(domain=names, range=[PALETTE[place] for _, place in places])
    shapes = alt.Scale(domain=names, range=[_SHAPES[turn % len(_SHAPES)] for turn, _ in places])
    return alt.Color("node:N", scale=colours, legend=legend), alt.Shape(
        "node:N", scale=shapes, legend=legend
    )


def tint(speed: float | None) -> str | None:
    """Blue for faster and orange for slower, in full at three times."""
    if not speed:
        return None
    strength = min(1, abs(math.log(speed)) / math.log(3))
    return f"{BETTER if speed > 1 else WORSE}{round(150 * strength):02x}"
