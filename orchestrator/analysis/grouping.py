"""Results in groups."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

from benchfleet.orchestrator.model.results import Result


def grouped(
    results: Iterable[Result], key: Callable[[Result], Hashable]
) -> dict[Hashable, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return groups
