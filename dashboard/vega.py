"""The one style of all charts, and the parts that they are built from.

Charts are plain Vega-Lite, since Altair takes a tenth of a second to check each one.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import streamlit as st

from benchfleet.dashboard.colours import GREY, PALETTE

Spec = dict[str, Any]

HEIGHT = 340
_IS_NARROW = "windowSize()[0] < 700"  # On a phone, labels and legends must leave room for the data.
_STYLE = {
    "range": {"category": PALETTE},
    "axis": {"labelLimit": {"expr": f"{_IS_NARROW} ? 110 : 330"}, "labelOverlap": True},
    "legend": {
        "title": None,
        "orient": "bottom",
        "columns": {"expr": f"{_IS_NARROW} ? 2 : 3"},
        "labelLimit": {"expr": f"{_IS_NARROW} ? 110 : 190"},
        "symbolOpacity": 1,
    },
    "line": {"strokeWidth": 1.5},
    "point": {"filled": True, "opacity": 1, "size": 55},
}


def show(layers: Sequence[Spec], height: int = HEIGHT, **options: Any) -> None:
    """Draw layers as one chart, and explain its question marks if it has any."""
    spec = {"config": _STYLE, "layer": list(layers), **options.pop("more", {})}
    st.vega_lite_chart(spec=spec, width="stretch", height=height, **options)
    if any(
        row.get("doubtful") for layer in layers for row in layer.get("data", {}).get("values", ())
    ):
        st.caption("? marks a figure that draws on a result from a disturbed machine.")


def text_colour() -> str:
    return "#fafafa" if st.context.theme.type == "dark" else "#31333f"


def layer(rows: Iterable[Mapping[str, object]], *marks: Spec, **encoding: object) -> Spec:
    """Return marks that share their rows and channels."""
    return {"data": {"values": list(rows)}, "encoding": encoding, "layer": list(marks)}


def mark(kind: str, only: str = "", encoding: Spec | None = None, **style: object) -> Spec:
    """Return a mark, for all of a layer's rows or `only` those that meet a condition."""
    transform = [{"filter": only}] if only else []
    return {"mark": {"type": kind, **style}, "transform": transform, "encoding": encoding or {}}


def doubt_marks(**encoding: object) -> Spec:
    """Return a question mark beside each row whose field `doubtful` is true."""
    style: Spec = {"text": "?", "dx": 8, "dy": -8, "fontWeight": "bold", "fontSize": 13}
    return mark("text", "datum.doubtful", {"color": {"value": GREY}, **encoding}, **style)


def number(name: str, title: str | None = None, **more: object) -> Spec:
    return {"field": name, "type": "quantitative", "title": title, **more}


def label(name: str, **more: object) -> Spec:
    return {"field": name, "type": "nominal", "title": None, **more}


def tips(*names: str) -> list[Spec]:
    return [{"field": name, "type": "nominal"} for name in names]


def round_values(low: float, high: float) -> list[float]:
    """Return ticks for a logarithmic axis."""
    steps = (1, 1.5, 2, 3, 5, 7) if high / low < 8 else (1, 2, 5) if high / low < 500 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [step * 10.0**power for power in powers for step in steps]


def logarithmic(name: str, values: Sequence[float], title: str) -> Spec:
    low, high = min(values) / 1.15, max(values) * 1.15
    scale = {"type": "log", "nice": False, "domain": [low, high]}
    return number(
        name, title, scale=scale, axis={"values": round_values(low, high), "format": "~f"}
    )
