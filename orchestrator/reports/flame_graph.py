"""A flame graph in plain HTML, with no script. Callers are on top, and width is cost on head."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from markupsafe import Markup

from benchfleet.orchestrator.model.explanations import Explanation, Stacks
from benchfleet.orchestrator.model.wording import joined, quantity
from benchfleet.orchestrator.reports.templates import render

_NARROWEST = 0.002  # A smaller share of the whole is not drawn.
_GROWN, _SHRUNK, _NEUTRAL = (235, 110, 50), (86, 180, 233), (226, 226, 226)
_LEAST_SCALE = 0.05  # Full colour is the largest change, or else this share of the whole.


@dataclass
class _Node:
    name: str
    file: str | None = None
    base: float = 0
    head: float = 0
    callees: "dict[int, _Node]" = field(default_factory=dict)

    def largest_change(self) -> float:
        return max([abs(self.head - self.base), *map(_Node.largest_change, self.callees.values())])


class _Box(NamedTuple):
    name: str
    hint: str
    colour: str
    percent: float  # Of its caller's width.
    below: list[Any]  # Its callees' boxes.


def caption(found: Explanation) -> str:
    if not found.stacks:
        return "" if found.problem else "Its flame graph was pruned."
    colours = (
        "Orange has grown since base, and blue has shrunk. " if found.change is not None else ""
    )
    return f"Width is cost, and callers are above. {colours}Point at a function for its figures."


def fragment(found: Explanation) -> Markup:
    if not found.stacks or not (root := _tree(found.stacks)).head:
        return Markup()
    unit, paired = found.metric.unit, found.change is not None
    scale = max(root.largest_change(), _LEAST_SCALE * root.head)

    def box(node: _Node, share: float) -> _Box:
        callees = sorted(node.callees.values(), key=lambda callee: callee.name)
        grown = (node.head - node.base) / scale
        if not paired:  # The colour then shows what a function costs by itself.
            grown = 0.2 + 0.8 * (node.head - sum(callee.head for callee in callees)) / root.head
        sides = (node.base, node.head) if paired else (node.head,)
        costs = " to ".join(quantity(cost, unit) for cost in sides)
        hint = joined(node.name, node.file, costs, by=" · ")
        shown = (callee for callee in callees if callee.head > _NARROWEST * root.head)
        below = [box(callee, callee.head / node.head) for callee in shown]
        # Rounded down, so that the callees never overflow their row.
        return _Box(node.name, hint, _colour(grown), int(share * 99_900) / 1000, below)

    return render("flame_graph.html", root=box(root, 1))


def _tree(stacks: Stacks) -> _Node:
    root = _Node("one call")
    for stack, base, head in stacks.rows:
        path = [root]
        for frame in stack:
            path.append(path[-1].callees.setdefault(frame, _Node(*stacks.frames[frame])))
        for node in path:
            node.base, node.head = node.base + base, node.head + head
    return root


def _colour(grown: float) -> str:
    full, share = _GROWN if grown > 0 else _SHRUNK, min(1, abs(grown))
    mixed = (
        round(grey + (channel - grey) * share) for grey, channel in zip(_NEUTRAL, full, strict=True)
    )
    return f"#{bytes(mixed).hex()}"
