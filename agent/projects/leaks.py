"""Tells memory that a case keeps on every call from a cache, which stops growing."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchfleet.agent.metrics.memory import LEAK_CALLS, MEMORY

_LEAST_CALLS, _LEAST_SECONDS = 1 << 13, 0.1  # A case that holds steady is watched for either.
# What still grows past one of these limits is a leak.
_MOST_CALLS, _MOST_SECONDS, _MOST_BYTES = 1 << 16, 3, 64 << 20
_DANGEROUS_BYTES = 1 << 30  # With so much kept, two batches have to do.
_STEADY_BATCHES = 3  # So many batches in a row must grow at about the same rate.
_LEAST_RATE_RATIO = 0.6  # Of the slowest of them to the fastest. A heap that settles has less.
_LEAST_EVIDENCE = 256 << 10  # Bytes. An allocator's slack could account for less.


@dataclass(frozen=True)
class Growth:
    leak: float = 0  # The bytes that each call keeps.
    cached: float = 0  # The bytes that the calls kept before they stopped doing so.

    @property
    def charge(self) -> float:
        """What this adds to the metric `memory`."""
        return self.leak * LEAK_CALLS

    @property
    def note(self) -> str | None:
        if self.leak:
            return (
                f"it keeps {self.leak:,.0f} more bytes on every call, "
                f"so its memory includes what {LEAK_CALLS:,} calls would keep"
            )
        if self.cached >= MEMORY.least_change:
            return (
                f"its later calls fill a cache of {self.cached / 1e6:.1f} MB, which is not counted"
            )
        return None


def find_growth(
    held_after: Callable[[int], float], clock: Callable[[], float] = time.monotonic
) -> Growth:
    """Make calls in batches that double, until memory holds steady or a limit is reached.

    `held_after` makes so many more calls, and returns the bytes that are then in use.
    """
    first = held = held_after(0)
    started, calls, batches = clock(), 1, list[tuple[int, float]]()
    done = False
    while not done:
        before, held = held, held_after(calls)
        batches.append((calls, held - before))
        seconds = clock() - started
        if held <= before:
            done = calls >= _LEAST_CALLS or seconds > _LEAST_SECONDS
        elif held - first > _DANGEROUS_BYTES:
            done = len(batches) > 1
        else:
            at_limit = calls >= _MOST_CALLS or seconds > _MOST_SECONDS or held - first > _MOST_BYTES
            done = at_limit and len(batches) > _STEADY_BATCHES
        calls *= 2
    leak = _steady_rate(batches[-_STEADY_BATCHES:])
    return Growth(leak) if leak else Growth(cached=max(0, held - first))


def _steady_rate(batches: Sequence[tuple[int, float]]) -> float:
    """Return the bytes a call by which all the batches grew, or 0 if they do not agree."""
    rates = [grown / calls for calls, grown in batches]
    calls, grown = map(sum, zip(*batches, strict=True))
    steady = min(rates) >= _LEAST_RATE_RATIO * max(rates) and grown >= _LEAST_EVIDENCE
    return float(grown / calls) if steady else 0
