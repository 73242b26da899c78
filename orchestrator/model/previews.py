"""What a run would do if it were started now."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchfleet.orchestrator.model.nodes import Node


@dataclass(frozen=True)
class Preview:
    what: str
    nodes: Sequence[Node] = ()  # Empty if there is no fleet.
    fleet_size: int = 0
