"""Tells memory that a case keeps on every call from a cache, which stops growing."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchfleet.agent.metrics.memory import LEAK_CALLS, MEMORY

_LEAST_CALLS, _LEAST_SECONDS = 1 << 13, 0.1  # A case that holds steady is watched for either.
# What still grows past one of these limits is a leak.
_MOST_CALLS, _MOST_SECONDS, _MOST_BYTES = 1 << 16, 3, 64 << 20
_DANGEROUS_BYTES = 1 << 30  # With so much kept, two batches have to do.
_STEADY_BATCHES = 3  # So many batches in a row must grow at about the same rate.
_LEAST_RATE_RATIO = 0.6  # Of the slowest of them to the fastest. A heap that settles has less.
_LEAST_EVIDENCE = 256 << 10  # Bytes. An allocator's slack could account for less.
_LEAST_OBJECTS = 0.5  # A call. Fewer may be the worker's own.


class Held(NamedTuple):
    """Bytes grow in steps, as an allocator takes pages. The count of objects is exact."""

    bytes: float
    objects: float = 0


class _Batch(NamedTuple):
    calls: int
    bytes: float  # By which memory grew in them.
    objects: float

    @property
    def keeps_objects(self) -> bool:
        return self.objects >= _LEAST_OBJECTS * self.calls


@dataclass(frozen=True)
class Growth:
    leak: float = 0  # The bytes that each call keeps.
    cached: float = 0  # The bytes that the calls kept in all, if they do not leak.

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
            size = f"{self.cached / 1e6:.1f} MB"
            return f"later calls keep {size} at no steady rate, as in a cache, which is not counted"
        return None


def find_growth(
    held_after: Callable[[int], Held], clock: Callable[[], float] = time.monotonic
) -> Growth:
    """Make calls in batches that double, until memory holds steady or a limit is reached.

    `held_after` makes so many more calls, and returns what is then in use.
    """
    first = held = held_after(0)
    started, calls, batches, done = clock(), 1, list[_Batch](), False
    while not done:
        before, held = held, held_after(calls)
        batches.append(
            last := _Batch(calls, held.bytes - before.bytes, held.objects - before.objects)
        )
        seconds, kept = clock() - started, held.bytes - first.bytes
        if last.bytes <= 0 and not last.keeps_objects:
            done = calls >= _LEAST_CALLS or seconds > _LEAST_SECONDS
        elif kept > _DANGEROUS_BYTES:
            done = len(batches) > 1
        else:
            at_limit = calls >= _MOST_CALLS or seconds > _MOST_SECONDS or kept > _MOST_BYTES
            done = at_limit and len(batches) > _STEADY_BATCHES
        calls *= 2
    leak = _leak(batches[-_STEADY_BATCHES:])
    return Growth(leak) if leak else Growth(cached=max(0, kept))


def _leak(batches: Sequence[_Batch]) -> float:
    """Return the bytes that a call keeps, or 0 unless all the batches grew at about one rate."""

    def agree(rates: Sequence[float]) -> bool:
        return min(rates) >= _LEAST_RATE_RATIO * max(rates)

    in_bytes = agree([batch.bytes / batch.calls for batch in batches])
    in_objects = agree([batch.objects / batch.calls for batch in batches])
    grown = sum(batch.bytes for batch in batches)
    if grown >= _LEAST_EVIDENCE and (in_bytes or (in_objects and batches[-1].keeps_objects)):
        return grown / sum(batch.calls for batch in batches)
    return 0
