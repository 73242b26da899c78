"""What a back end must offer, and the batches in which all of them are timed."""

import math
from typing import Protocol

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Sampler
from benchfleet.kernels.matmul.operands import Operands

_BATCH_SECONDS, _MAX_BATCH = 0.01, 2000  # A batch grows until it reaches either.


class Backend(Protocol):
    """A back end runs work on one device.

    Unless it says otherwise, a method runs its work once, puts the result into the host's array for
    the caller to check, and returns a sampler that repeats the work with the data on the device.
    """

    def require_buffer(self, size: int) -> None:
        """Raise Unsupported if the device cannot hold so many bytes in one buffer."""

    def launch(self) -> Sampler:
        """Return a sampler that starts an empty kernel and waits for it, on the host's clock."""

    def transfer(self, sent: Array, received: Array, *, upload: bool) -> Sampler:
        """Send an array and fetch it back. The sampler repeats one of the two directions."""

    def map(self, op: str, inputs: Array, outputs: Array) -> Sampler:
        """Apply a unary operator, `quantize`, `dequantize` or `copy` to each element."""

    def broadcast(self, op: str, a: Array, b: Array, c: Array) -> Sampler:
        """Add or multiply two arrays of equal rank."""

    def reduce(self, op: str, x: Array, y: Array, axis: int) -> Sampler:
        """Take the sum or the softmax along an axis."""

    def product(self, case: Case) -> Sampler:
        """Make a case's matrices, multiply them, and check the result."""

    def product_with_transfers(self, operands: Operands) -> Sampler:
        """Return a sampler that sends A and B, and fetches C, in each call."""


def in_batches(sample: Sampler) -> Sampler:
    """Return a sampler whose batches dwarf the fraction of a millisecond that submitting takes."""
    min_count = 1

    def batched(repeats: int) -> float:
        nonlocal min_count
        while True:
            count = max(min_count, min(repeats, _MAX_BATCH))
            seconds = sample(count)
            if seconds >= _BATCH_SECONDS / 2 or count >= _MAX_BATCH:
                return seconds * repeats / count
            min_count = min(_MAX_BATCH, math.ceil(count * _BATCH_SECONDS / seconds))

    return batched
