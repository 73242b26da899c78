"""A Triton kernel with its arguments, and the choice of the fastest among several."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from triton.runtime.errors import OutOfResources

from benchfleet.kernels.gpu.native.card import Call, Card
from benchfleet.kernels.harness import Sampler, fastest
from benchfleet.kernels.vector.target import Unsupported


@dataclass(frozen=True)
class Launch:
    kernel: Any
    programs: int
    arguments: Sequence[Any]
    constants: Mapping[str, Any]  # With the compiler's options, such as `num_warps`.

    def __call__(self) -> None:
        self.kernel[self.programs,](*self.arguments, **self.constants)


def tuned(card: Card, variants: Sequence[Call]) -> tuple[Call, Sampler]:
    """Return the variant that this card runs fastest, with its sampler."""
    samplers: dict[Callable[[int], float], Call] = {}
    for variant in variants if card.has_events else variants[:1]:
        with suppress(OutOfResources):  # Its tiles do not fit this card's shared memory.
            samplers[card.sampler(variant)] = variant
    if not samplers:
        raise Unsupported("no variant of the kernel fits this card's shared memory")
    sample = fastest(list(samplers))
    return samplers[sample], sample
