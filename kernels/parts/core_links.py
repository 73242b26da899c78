"""The time that a cache line takes from each core to each other one."""

import math
from collections.abc import Sequence
from contextlib import closing

from benchfleet.kernels.buffers import address, allocate
from benchfleet.kernels.harness import Kernel, Placement, Team
from benchfleet.kernels.parts.pairings import partner, rounds_for
from benchfleet.kernels.vector.dtypes import S64
from benchfleet.kernels.vector.threads import pass_turns

_ROUND_TRIPS = 500  # In a sample.
_SAMPLES = 200  # That each core takes in all, unless it has more partners.
_WORDS = 16  # Apart, since a core may fetch two lines together.
_KERNEL = Kernel(pass_turns.__name__, pass_turns)


def latencies(cpus: Sequence[int]) -> list[list[float]]:
    """Return a matrix of seconds. All cores pair up at once, so N of them take N − 1 rounds."""
    count, rounds = len(cpus), rounds_for(len(cpus))
    (lines,) = allocate((S64, (count, count, 2, _WORDS)))

    def row(core: int) -> list[float]:
        found = [0.0] * count
        for other in (partner(core, round_, count) for round_ in range(rounds)):
            if other is not None:
                counter, line = map(address, lines[min(core, other), max(core, other)])
                least = min(
                    _KERNEL.time_in_a_pair(counter, _ROUND_TRIPS, line, int(core > other))
                    for _ in range(math.ceil(_SAMPLES / rounds))
                )
                found[other] = least / (2 * _ROUND_TRIPS)
        return found

    _KERNEL.run_once(address(lines[0, 0]), 0)  # Compiled now, and not by every thread.
    with closing(Team(Placement(cpus))) as team:
        return team.map(row)
