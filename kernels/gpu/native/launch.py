"""A Triton kernel with its arguments, and the choice of the fastest among several."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait
from triton.runtime.errors import OutOfResources

from benchfleet.kernels.gpu.native.card import Call, Card, Tensor
from benchfleet.kernels.gpu.timing import fastest_index
from benchfleet.kernels.harness import Sampler
from benchfleet.kernels.vector.target import Unsupported

HOPPER = (9, 0)  # The first compute capability with dependent launch and tensor descriptors.


@triton.jit
def await_previous(early: tl.constexpr) -> None:
    """Wait until the kernel before has ended. Every kernel does so before it touches memory.

    With programmatic dependent launch, a kernel is set up while the one before it still runs.
    """
    if early:
        gdc_wait()
        gdc_launch_dependents()


@dataclass(frozen=True)
class Launch:
    card: Card
    kernel: Any  # Its last parameter is `early`, for `await_previous`.
    programs: int
    arguments: Sequence[Any]
    options: Mapping[str, Any]  # The compiler's, such as `num_warps`.

    @property
    def keywords(self) -> dict[str, Any]:
        early = self.card.is_at_least(HOPPER) and self.card.has_events
        return {"early": early, "launch_pdl": early, **self.options}

    def __call__(self) -> None:
        self.kernel[self.programs,](*self.arguments, **self.keywords)


def tuned(
    card: Card, variants_on: Callable[..., Sequence[Call]], copies: Sequence[Sequence[Tensor]]
) -> tuple[int, Sampler]:
    """Return the index of the variant that this card runs fastest, with its sampler.

    `variants_on` takes one copy of the tensors, and returns a call for each variant.
    """
    variants = list(zip(*(variants_on(*tensors) for tensors in copies), strict=True))
    samplers: dict[int, Sampler] = {}
    for index, calls in enumerate(variants if card.has_events else variants[:1]):
        with suppress(OutOfResources):  # Its tiles do not fit this card's shared memory.
            samplers[index] = card.sampler(*calls)
    if not samplers:
        raise Unsupported("no variant of the kernel fits this card's shared memory")
    return list(samplers.items())[fastest_index(list(samplers.values()))]
