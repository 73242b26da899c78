"""Colours that colour-blind readers can tell apart, on a light page or a dark one."""

import math
from collections.abc import Collection, Iterable
from typing import Any

from benchfleet.orchestrator.model.nodes import Node
from benchfleet.orchestrator.reports.trends import BETTER, GREY, WORSE

__all__ = ["BETTER", "GREY", "PALETTE", "WORSE", "NodeStyle", "by_node", "tint"]

NodeStyle = dict[str, dict[str, Any]]  # Vega-Lite's channels "color" and "shape".

# Okabe and Ito's, without their black and yellow.
PALETTE = [BETTER, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", WORSE, "#999999"]

_SHAPES = ["circle", "square", "diamond", "cross"]
_SHAPES += [f"triangle-{direction}" for direction in ("up", "down", "left", "right")]


def by_node(nodes: Iterable[Node], shown: Collection[str]) -> NodeStyle:
    """Return a colour and a shape for each node. They follow its id, and so suit every page."""
    chosen = {node.name: divmod(node.id - 1, len(PALETTE)) for node in nodes if node.name in shown}
    ranges = {
        "color": [PALETTE[place] for _, place in chosen.values()],
        "shape": [_SHAPES[turn % len(_SHAPES)] for turn, _ in chosen.values()],
    }
    channel = {"field": "node", "type": "nominal", "title": None}
    return {
        name: channel | {"scale": {"domain": list(chosen), "range": shades}}
        for name, shades in ranges.items()
    }


def tint(speed: float | None) -> str | None:
    """Return blue for faster and orange for slower, in full at three times."""
    if not speed:
        return None
    strength = min(1, abs(math.log(speed)) / math.log(3))
    return f"{BETTER if speed > 1 else WORSE}{round(150 * strength):02x}"
