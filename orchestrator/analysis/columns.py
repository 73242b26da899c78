"""Lines several histories up on one axis of revisions."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain, groupby
from typing import NamedTuple

from benchfleet.orchestrator.model.ordering import in_order
from benchfleet.orchestrator.model.results import Point


class _Visit(NamedTuple):
    """Points of one history that follow each other, and are of one revision."""

    subject: tuple[str | datetime, int]  # The revision, or else a time; and which visit to it.
    results: list[int]


def columns(histories: Sequence[Sequence[Point]]) -> dict[int, int]:
    """Return a column for each result. Each history keeps its order, from left to right.

    Histories share the column of a revision, unless their orders disagree.
    """
    rank = {point.result: at for at, point in enumerate(in_order(chain(*histories)))}
    queues = [deque(_visits(points)) for points in histories]
    remaining = Counter(visit.subject for queue in queues for visit in queue)
    found, column = dict[int, int](), 0
    while queues := [queue for queue in queues if queue]:
        next_visits = sorted((queue[0] for queue in queues), key=lambda head: rank[head.results[0]])
        ready = Counter(visit.subject for visit in next_visits)
        # A revision waits for every history that has yet to come to it, if another can go first.
        unhindered = (subject for subject in ready if ready[subject] == remaining[subject])
        subject = next(unhindered, next_visits[0].subject)
        for queue in queues:
            if queue[0].subject == subject:
                found |= dict.fromkeys(queue.popleft().results, column)
                remaining[subject] -= 1
        column += 1
    return found


def _visits(points: Sequence[Point]) -> Iterator[_Visit]:
    seen = Counter[str | datetime]()
    for name, group in groupby(points, lambda point: point.revision or point.when):
        seen[name] += 1
        yield _Visit((name, seen[name]), [point.result for point in group])
