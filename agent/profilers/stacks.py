"""What every profiler yields."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

SAMPLES, INSTRUCTIONS, BYTES, ALLOCATIONS = "samples", "instructions", "bytes", "allocations"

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
        return cls(profiler, weighs, {stack: own for stack, own in weights.items() if own > 0})

    @property
    def total(self) -> float:
        return sum(self.stacks.values())

    def per_call(self, calls: float) -> "Profile":
        return replace(self, stacks={stack: own / calls for stack, own in self.stacks.items()})

    def with_unsampled(self, share: float) -> "Profile":
        """Add the share of the time that the profiler could not see, unless that is mere noise."""
        if share < 0.05:
            return self
        weight = max(self.total, 1) * share / max(1 - share, 1e-3)
        return replace(self, stacks={**self.stacks, UNSAMPLED: weight})
