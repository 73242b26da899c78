"""Says how the instruction-set levels in a table were set."""

from collections.abc import Iterable
from typing import Protocol

from benchfleet.agent.setups import LevelUsed
from benchfleet.orchestrator.model.wording import name_some


class AtLevel(Protocol):
    @property
    def node(self) -> str: ...

    @property
    def isa(self) -> LevelUsed | None: ...


def level_notes(rows: Iterable[AtLevel]) -> list[str]:
    nodes: dict[LevelUsed | None, set[str]] = {}
    for row in rows:
        nodes.setdefault(row.isa, set()).add(row.node)
    is_one_node = len(set().union(*nodes.values())) == 1
    return sorted(
        f"{level}." if is_one_node else f"{level}, on {name_some(sorted(names))}."
        for level, names in nodes.items()
        if level
    )
