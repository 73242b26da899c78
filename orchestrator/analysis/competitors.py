"""Sorts cases into the groups within which they compete."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchfleet.agent.setups import ending
from benchfleet.kernels.catalog import matches, without_setup

MARK = "{}"


class Place(NamedTuple):
    group: str
    entry: str


def places(pattern: str, cases: Mapping[str, tuple[str, str]], best: str) -> dict[str, Place]:
    """Return the place of each case that a pattern takes in. Each has its variant and its level.

    Without a mark in the pattern, those compete. `best` is the name of the CPU's own level.
    """
    if MARK in pattern:
        return {name: place for name in cases if (place := _by_mark(pattern, name))}
    chosen = {name: setup for name, setup in cases.items() if matches(pattern, name)}
    by_variant, by_level = (len({setup[part] for setup in chosen.values()}) > 1 for part in (0, 1))
    found = {}
    for name, (variant, level) in chosen.items():
        parts = [variant] if by_variant else []
        parts += [level or best] if by_level or not by_variant else []
        fixed = ending("" if by_variant else variant, level if by_variant and not by_level else "")
        found[name] = Place(_without(name, variant, level) + fixed, "/".join(parts))
    return found


def _without(name: str, variant: str, level: str) -> str:
    for part in filter(None, (ending(variant, ""), ending("", level))):
        name = "".join(name.rsplit(part, 1))
    return name


def _by_mark(pattern: str, name: str) -> Place | None:
    """Only * and ? are special, since many names have brackets. The mark spans no slash."""
    before, after = map(_as_expression, pattern.rstrip("/").split(MARK))
    for spelling in (without_setup(name), name):
        found = re.fullmatch(f"({before})([^/]+){after}(/.*)?", spelling, re.DOTALL)
        if found and name.startswith(start := found[1] + found[2]):
            return Place(found[1] + MARK + name.removeprefix(start), found[2])
    return None


def _as_expression(glob: str) -> str:
    parts: Sequence[str] = re.split(r"([*?])", re.sub(r"\*+", "*", glob))
    return "".join({"*": ".*", "?": "."}.get(part) or re.escape(part) for part in parts)
