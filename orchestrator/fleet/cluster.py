"""What the coordinator needs of a cluster."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol

Ticket = Hashable


@dataclass(frozen=True)
class Lost:
    """A task that gave no answer."""

    cause: str


class Cluster(Protocol):
    def members(self) -> dict[str, str]:
        """Return the name of each live node, by an id that is new each time it joins."""

    def start(self, member: str, task: Callable[..., object], *arguments: object) -> Ticket:
        """Run a task on that member and no other, once."""

    def collect(self, timeout: float) -> dict[Ticket, object]:
        """Wait for a task to end, and return those that have, each with its answer or a `Lost`."""

    def cancel(self, ticket: Ticket) -> None:
        """End a task, and forget it."""
