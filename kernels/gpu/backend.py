"""What a back end must offer."""

from contextlib import AbstractContextManager
from typing import Protocol

from benchfleet.kernels.buffers import Array
from benchfleet.kernels.case import Case
from benchfleet.kernels.harness import Sampler
from benchfleet.kernels.matmul.operands import Operands


class Backend(Protocol):
    """A back end runs work on one device.

    Unless it says otherwise, a method runs its work once, puts the result into the host's array for
    the caller to check, and returns a sampler that repeats the work with the data on the device.
    The repeats take turns with copies of the data, so that no cache holds it.
    """

    def require_buffer(self, size: int) -> None:
        """Raise Unsupported if the device cannot hold so many bytes in one buffer."""

    def launch(self) -> Sampler:
        """Return a sampler that starts an empty kernel and waits for it, on the host's clock."""

    def transfer(self, sent: Array, received: Array, *, upload: bool) -> Sampler:
        """Send an array and fetch it back. The sampler repeats one of the two directions."""

    def map(self, op: str, inputs: Array, outputs: Array, *, rotate: bool = True) -> Sampler:
        """Apply a unary operator, `quantize`, `dequantize` or `copy` to each element.

        Without `rotate`, every repeat has the same data, which a cache may then hold.
        """

    def broadcast(self, op: str, a: Array, b: Array, c: Array) -> Sampler:
        """Add or multiply two arrays of equal rank."""

    def reduce(self, op: str, x: Array, y: Array, axis: int) -> Sampler:
        """Take the sum or the softmax along an axis."""

    def product(self, case: Case) -> Sampler:
        """Make a case's matrices, multiply them, and check the result."""

    def page_locked(self, *arrays: Array) -> AbstractContextManager[None]:
        """Let devices reach these arrays of the host's directly, if the back end can do that."""

    def product_with_transfers(self, operands: Operands) -> Sampler:
        """Return a sampler that sends A and B, and fetches C, in each call."""
