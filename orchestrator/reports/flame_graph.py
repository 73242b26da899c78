"""A flame graph in plain HTML, with no script. Callers are on top, and width is cost on head."""

from dataclasses import dataclass, field
from html import escape

from benchfleet.orchestrator.model.explanations import Explanation, Stacks
from benchfleet.orchestrator.model.wording import joined, printable, quantity

STYLE = """
.flames { font: 12px/19px system-ui, sans-serif; color: #111; margin: 8px 0 }
.flames div { display: flex; flex-wrap: wrap; align-content: flex-start; min-width: 0; flex: none }
.flames span { width: 100%; box-sizing: border-box; text-indent: 4px; overflow: hidden;
  white-space: nowrap; text-overflow: ellipsis; box-shadow: inset -1px -1px #fff9 }
.flames span:hover { filter: brightness(0.9) }
"""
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


def caption(found: Explanation) -> str:
    if not found.stacks:
        return "" if found.problem else "Its flame graph was pruned."
    colours = (
        "Orange has grown since base, and blue has shrunk. " if found.change is not None else ""
    )
    return f"Width is cost, and callers are above. {colours}Point at a function for its figures."


def fragment(found: Explanation) -> str:
    if not found.stacks or not (root := _tree(found.stacks)).head:
        return ""
    unit, paired = found.metric.unit, found.change is not None
    scale = max(root.largest_change(), _LEAST_SCALE * root.head)

    def draw(node: _Node, share: float) -> str:
        grown = (node.head - node.base) / scale
        if not paired:  # The colour then shows what a function costs by itself.
            grown = (
                0.2 + 0.8 * (node.head - sum(own.head for own in node.callees.values())) / root.head
            )
        sides = (node.base, node.head) if paired else (node.head,)
        costs = " to ".join(quantity(cost, unit) for cost in sides)
        hint = printable(joined(node.name, node.file, costs, by=" · "))
        label = f'<span title="{escape(hint)}" style="background:{_colour(grown)}">'
        callees = sorted(node.callees.values(), key=lambda own: own.name)
        below = (
            draw(own, own.head / node.head) for own in callees if own.head > _NARROWEST * root.head
        )
        # Rounded down, so that the callees never overflow their row.
        width = f'<div style="width:{int(share * 99_900) / 1000}%">'
        return f"{width}{label}{escape(printable(node.name))}</span>{''.join(below)}</div>"

    return f'<div class="flames">{draw(root, 1)}</div>'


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
    mixed = (round(grey + (own - grey) * share) for grey, own in zip(_NEUTRAL, full, strict=True))
    return f"#{bytes(mixed).hex()}"
