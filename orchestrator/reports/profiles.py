"""A profile in the forms that other tools read."""

import json

from benchfleet.agent import VERSION
from benchfleet.agent.errors import NothingToCompare
from benchfleet.orchestrator.model.explanations import Explanation, Stacks
from benchfleet.orchestrator.model.wording import printable

_SPEEDSCOPE_UNITS = {"s": "seconds", "B": "bytes"}
_FOLDED_FACTORS = {"s": 1e12, "B": 1}  # Its numbers are whole: picoseconds, bytes, or thousandths.


def _stacks(found: Explanation) -> Stacks:
    if not found.stacks:
        raise NothingToCompare(
            f"{found.title} has no stacks: {found.problem or 'they were pruned'}"
        )
    return found.stacks


def folded(found: Explanation) -> str:
    """Return a line for each stack. With two sides it has both numbers, as flamegraph.pl takes."""
    stacks, factor = _stacks(found), _FOLDED_FACTORS.get(found.metric.unit, 1000)
    titles = (f"{name} ({file})" if file else name for name, file in stacks.frames)
    labels, lines = [printable(title).replace(";", ",") for title in titles], []
    for stack, *sides in stacks.rows:
        numbers = (round(cost * factor) for cost in sides[found.change is None :])
        lines.append(" ".join([";".join(labels[frame] for frame in stack), *map(str, numbers)]))
    return "".join(f"{line}\n" for line in sorted(lines))


def speedscope(found: Explanation) -> str:
    """Return speedscope's JSON, with a sampled profile for each side."""
    stacks, profiles = _stacks(found), []
    for side, name in ((1, "head"), (0, "base"))[: 1 if found.change is None else 2]:
        costs = [(stack, sides[side]) for stack, *sides in stacks.rows if sides[side]]
        profiles.append(
            {
                "type": "sampled",
                "name": f"{found.title}, {name}",
                "unit": _SPEEDSCOPE_UNITS.get(found.metric.unit, "none"),
                "startValue": 0,
                "endValue": sum(cost for _, cost in costs),
                "samples": [stack for stack, _ in costs],
                "weights": [cost for _, cost in costs],
            }
        )
    frames = [{"name": name} | ({"file": file} if file else {}) for name, file in stacks.frames]
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"benchfleet@{VERSION}",
        "name": found.title,
        "shared": {"frames": frames},
        "profiles": profiles,
    }
    return json.dumps(document)
