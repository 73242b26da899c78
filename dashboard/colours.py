"""Colours that colour-blind readers can tell apart, on a light page or a dark one."""

import math
from collections.abc import Collection, Iterable
from typing import Any

import altair as alt

from benchfleet.orchestrator.model.nodes import Node

# Okabe and Ito's, without their black and yellow.
PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999"]
BETTER, WORSE, GREY = PALETTE[0], PALETTE[5], "#888888"

_SHAPES = ["circle", "square", "diamond", "cross"]
_SHAPES += [f"triangle-{direction}" for direction in ("up", "down", "left", "right")]


def by_node(nodes: Iterable[Node], shown: Collection[str]) -> tuple[Any, Any]:
    """Return a colour and a shape for each node. They follow its id, and so suit every page."""
    chosen = {node.name: divmod(node.id - 1, len(PALETTE)) for node in nodes if node.name in shown}
    names, places = list(chosen), chosen.values()
    legend = alt.Legend(title=None, orient="bottom", columns=4, labelLimit=150, symbolOpacity=1)
    colours = alt.Scale(domain=names, range=[PALETTE[place] for _, place in places])
    shapes = alt.Scale(domain=names, range=[_SHAPES[turn % len(_SHAPES)] for turn, _ in places])
    colour = alt.Color("node:N", scale=colours, legend=legend)
    return colour, alt.Shape("node:N", scale=shapes, legend=legend)


def tint(speed: float | None) -> str | None:
    """Return blue for faster and orange for slower, in full at three times."""
    if not speed:
        return None
    strength = min(1, abs(math.log(speed)) / math.log(3))
    return f"{BETTER if speed > 1 else WORSE}{round(150 * strength):02x}"
