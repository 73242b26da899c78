"""Charts that set two sides against each other: a dot and an interval on each line."""

from collections.abc import Sequence
from typing import Any

from benchfleet.dashboard import vega
from benchfleet.dashboard.colours import BETTER, GREY, WORSE, NodeStyle
from benchfleet.dashboard.vega import Spec, doubt_marks, label, layer, mark, number, tips
from benchfleet.orchestrator.model.results import severity
from benchfleet.orchestrator.model.speeds import Speed
from benchfleet.orchestrator.model.verdicts import CaseVerdict, Verdict
from benchfleet.orchestrator.model.wording import percent, times

# Where a phone must shorten a case's name, it keeps the end too, in which cases often differ.
_BOTH_ENDS = "windowSize()[0] < 700 ? truncate(datum.label, 17, 'center') : datum.label"
_AS_RATIO, _AS_CHANGE = "format(datum.value, '~g') + '×'", "format(datum.value - 1, '+.3~%')"
_VERDICTS = {Verdict.REGRESSED: WORSE, Verdict.IMPROVED: BETTER}
_MOST_CHANGES = 40
_FURTHEST = 1e4  # A ratio beyond this, either way, is drawn at the axis's end.


def speeds(rows: Sequence[Speed], title: str, nodes: NodeStyle | None = None) -> None:
    """Draw ratios of speeds, with a lane for each node, feature or level."""
    points = [
        {"name": row.name, "node": row.of, "of": row.of, "figure": times(row.value)}
        | {"value": row.value, "low": row.low, "high": row.high, "doubtful": row.doubtful}
        for row in rows
    ]
    lanes = list(dict.fromkeys(row.of for row in rows))
    style = nodes or ({"color": label("of", scale={"domain": lanes})} if lanes[1:] else {})
    _draw(points, f"{title} (higher is better)", _AS_RATIO, style)


def changes(cases: Sequence[CaseVerdict], title: str) -> None:
    """Draw the largest changes, as their table gives them, in the colours of their verdicts."""
    changed = (case for case in cases if case.change is not None)
    if not (cases := sorted(changed, key=lambda case: -severity(case.change))[:_MOST_CHANGES]):
        return
    points = [
        {"name": case.title, "of": case.node, "figure": percent(case.change, "{:+z.1%}")}
        | {"verdict": str(case.verdict), "doubtful": case.doubtful}
        | {name: None if end is None else 1 + end for name, end in ends.items()}
        for case in cases
        for ends in [{"value": case.change, "low": case.low, "high": case.high}]
    ]
    verdicts = list(dict.fromkeys(case.verdict for case in cases))
    scale = {"domain": verdicts, "range": [_VERDICTS.get(name, GREY) for name in verdicts]}
    _draw(points, title, _AS_CHANGE, {"color": label("verdict", scale=scale)})


def _draw(points: Sequence[dict[str, Any]], title: str, tick_label: str, style: Spec) -> None:
    ends = [1 / 1.06, 1.06]
    for point in points:
        for name in (name for name in ("value", "low", "high") if point[name] is not None):
            point[name] = min(max(point[name], 1 / _FURTHEST), _FURTHEST)
            ends.append(point[name])
    low, high = min(ends) / 1.06, max(ends) * 1.06
    lines, lanes = (
        list(dict.fromkeys(point["name"] for point in points)),
        len({point["of"] for point in points}),
    )
    wide = high / low > 2.5  # Then the axis is logarithmic.
    axis: Spec = {"labelExpr": tick_label, "tickCount": 6, "grid": True}
    axis |= {"values": vega.round_values(low, high)} if wide else {}
    axis["orient"] = "top" if len(lines) > 12 else "bottom"  # Or it would be out of view.
    scale: Spec = {"type": "log"} if wide else {"zero": False}
    scale |= {"domain": [low, high], "nice": False}
    across = number("value", title, scale=scale, axis=axis)
    names = {"grid": True, "tickBand": "extent", "labelExpr": _BOTH_ENDS}
    channels: Spec = {"y": label("name", sort=lines, axis=names)}
    channels |= {
        "color": style.get("color", {"value": BETTER}),
        "tooltip": tips("name", "of", "figure"),
    }
    channels |= {"yOffset": label("of", sort=None)} if lanes > 1 else {}
    span = {"x": across | {"field": "low"}, "x2": {"field": "high"}}
    shape = {"shape": style["shape"]} if "shape" in style else {}
    marks = (
        mark("rule", "isValid(datum.low)", span, strokeWidth=2),
        mark("point", "", {"x": across, **shape}, size=70),
        doubt_marks(x=across),
    )
    parity = layer([{"value": 1}], mark("rule", color=GREY), x=across)
    legend = 40 + 18 * (lanes // 2) if style else 0
    height = len(lines) * min(70, 16 + 11 * lanes) + 105 + legend
    vega.show([parity, layer(points, *marks, **channels)], height)
