"""What every profiler yields."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

SAMPLES, INSTRUCTIONS, BYTES, ALLOCATIONS = "samples", "instructions", "bytes", "allocations"
USUAL_SECONDS = 0.2  # Of sampling in one process. More processes average out more than longer ones.

Run = Callable[[Sequence[str]], object]  # Runs a command as the suite would, or raises Refused.


class Frame(NamedTuple):
    name: str
    file: str | None = None  # The source file; or, without a line, perhaps the compiled one.
    line: int | None = None
    own: bool = False  # It is the project's. Its file is then relative to the repository.


Stack = tuple[Frame, ...]  # The outermost caller is first.
UNSAMPLED: Stack = (Frame("(in the kernel, or waiting)"),)


@dataclass(frozen=True)
class Profile:
    """The stacks of one process. Samples are only shares; every other weight is for one call."""

    profiler: str
    weighs: str
    stacks: Mapping[Stack, float]
    call_seconds: float | None = None  # Timed apart, without the profiler.

    @classmethod
    def of(cls, profiler: str, weighs: str, stacks: Iterable[tuple[Stack, float]]) -> "Profile":
        weights = defaultdict[Stack, float](float)
        for stack, weight in stacks:
            weights[stack] += weight
        positive = {stack: weight for stack, weight in weights.items() if weight > 0}
        return cls(profiler, weighs, positive)

    @property
    def total(self) -> float:
        return sum(self.stacks.values())

    def per_call(self, calls: float) -> "Profile":
        stacks = {stack: weight / calls for stack, weight in self.stacks.items()}
        return replace(self, stacks=stacks)

    def with_unsampled(self, share: float) -> "Profile":
        """Add the share of the time that the profiler could not see, unless that is mere noise."""
        if share < 0.05:
            return self
        weight = max(self.total, 1) * share / max(1 - share, 1e-3)
        return replace(self, stacks={**self.stacks, UNSAMPLED: weight})


def rate_for(usual_rate: int, seconds: float) -> int:
    """Return the samples a second. Each costs time, so a longer profile gets no more of them."""
    return round(usual_rate * USUAL_SECONDS / max(seconds, USUAL_SECONDS)) | 1
