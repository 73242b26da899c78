"""The one order of results, and of revisions."""

from collections.abc import Iterable
from datetime import datetime
from operator import attrgetter, itemgetter
from typing import Protocol, TypeVar


class Measured(Protocol):
    @property
    def position(self) -> int | None:
        """The time of its commit, in seconds and after its parent's, if that is known."""

    @property
    def measured_at(self) -> datetime: ...


Item = TypeVar("Item", bound=Measured)


def in_order(items: Iterable[Item]) -> list[Item]:
    """Return results or revisions from the oldest to the latest.

    That is commit order. One whose commit time is not known follows all that were measured before
    it. Those of one commit are in order of measuring, and exact ties stay as they were given.
    """
    newest_commit, placed = 0, []
    for item in sorted(items, key=attrgetter("measured_at")):
        if (position := item.position) is None:
            position = newest_commit
        elif position > newest_commit:
            newest_commit = position
        placed.append((position, item))
    placed.sort(key=itemgetter(0))
    return [item for _, item in placed]
