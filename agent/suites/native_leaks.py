"""Finds memory that a compiled benchmark keeps from call to call, by the peaks of whole runs."""

from collections.abc import Callable
from typing import NamedTuple

from benchfleet.agent.metrics.memory import LEAK_CALLS, MEMORY

_FEWEST_CALLS, _MOST_CALLS = 16, 8192
_SECONDS = 1  # Of calls, in the longest run.
_ENOUGH_BYTES = 64 << 20  # Of growth. No run is planned to grow by much over twice this.
_NOISE_BYTES = 256 << 10
# An allocator or a garbage collector holds this much on its own account, and a few calls' memory.
_SLACK_BYTES, _SLACK_CALLS = 16 << 20, 3


class Peak(NamedTuple):
    calls: int  # That the run made, which some tools decide for themselves.
    bytes: float


def kept_bytes(peak_after: Callable[[int], Peak], call_seconds: float, one_call: float) -> float:
    """Return what many calls add to the `one_call` bytes of the first.

    Steady growth is a leak, and counts for LEAK_CALLS calls. Growth that ends counts as it is.
    """
    most = _power_of_two(min(_MOST_CALLS, max(4, _SECONDS / max(call_seconds, 1e-9))))
    first, calls = peak_after(1), min(_FEWEST_CALLS, most)
    while True:
        last = peak_after(calls)
        growth = last.bytes - first.bytes
        if calls == most or growth >= _ENOUGH_BYTES:
            break
        calls = min(most, calls * _power_of_two(2 * _ENOUGH_BYTES / max(growth, _NOISE_BYTES)))
    if growth < MEMORY.least_change:
        return 0
    quarter, half = peak_after(calls // 4), peak_after(calls // 2)
    earlier, later = _rate(quarter, half), _rate(half, last)
    if 0 < earlier / 1.5 < later < earlier * 1.5 and last.bytes - half.bytes > growth / 4:
        return _rate(quarter, last) * LEAK_CALLS
    return max(0, growth - _SLACK_BYTES - _SLACK_CALLS * one_call)


def _rate(fewer: Peak, more: Peak) -> float:
    calls = more.calls - fewer.calls
    return (more.bytes - fewer.bytes) / calls if calls > 0 else 0


def _power_of_two(number: float) -> int:
    """Round down, so that both sides of a gate nearly always make as many calls."""
    return 1 << (int(number).bit_length() - 1)
