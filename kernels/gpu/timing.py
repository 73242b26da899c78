"""How every back end times its work: in batches, over copies of the data, by its best variant."""

import math
from collections.abc import Sequence

from benchfleet.kernels.gpu.names import ROTATED_BYTES, Adapter
from benchfleet.kernels.harness import Sampler, winner

_BATCH_SECONDS, _MAX_BATCH = 0.005, 2048  # A batch grows until it reaches either.
# Data so small that this many copies fit a cache takes less time to move than a launch takes.
_MAX_COPIES = 256
_TRIALS = 5  # Batches of each variant, taken in turns.


def copies_needed(adapter: Adapter, footprint: int) -> int:
    """Return how many copies of a call's data must take turns for no cache to hold them."""
    rotated = ROTATED_BYTES[adapter.kind]
    if adapter.memory_bytes:  # A small card has a small cache.
        rotated = min(rotated, adapter.memory_bytes // 4)
    return min(_MAX_COPIES, math.ceil(rotated / footprint))


def batch_size(sample: Sampler) -> int:
    """Return how many calls dwarf the fraction of a millisecond that submitting them takes.

    It is a power of two, so that a batch that was recorded in a trial can mostly be used again.
    """
    count = 1
    while (seconds := sample(count)) < _BATCH_SECONDS and count < _MAX_BATCH:
        count = min(_MAX_BATCH, count << math.ceil(math.log2(_BATCH_SECONDS / seconds)))
    return count


def fastest_index(samplers: Sequence[Sampler]) -> int:
    """Return which variant runs fastest. They take turns, since a card slows down as it heats."""
    if len(samplers) == 1:
        return 0
    batches = [(sample, batch_size(sample)) for sample in samplers]
    return winner([[sample(count) / count for sample, count in batches] for _ in range(_TRIALS)])
