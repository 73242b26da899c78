"""Which functions a change is due to, and the profiles that show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from benchfleet.orchestrator.model.public import (
    MetricByName,
    OfMetric,
    internal,
)
from benchfleet.orchestrator.model.results import case_title


@dataclass(frozen=True)
class Function:
    """A function's own cost in one call of the case, with that of the libraries that it calls."""

    name: str
    file: str | None
    line: int | None
    head: float
    base: float | None = None  # The rest are None in a profile of one revision.
    added: float | None = None
    low: float | None = None
    high: float | None = None
    blamed: bool = False
    changed: bool | None = None  # Its text differs between the sides. None if that is not known.
    changed_caller: str | None = None  # If it is not changed, the nearest caller that is.

    @property
    def margin(self) -> float | None:
        """Half the interval of `added`. Only a profile from samples has one."""
        return None if self.high is None else self.high - (self.added or 0)

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""


@dataclass(frozen=True)
class Stacks:
    """The profiles of both sides in one table. A row is a stack, and its cost on base and head."""

    frames: Sequence[tuple[str, str | None]] = ()  # A function's name, and its file.
    rows: Sequence[tuple[Sequence[int], float, float]] = ()  # A stack is indexes into `frames`.


@dataclass(frozen=True)
class Explanation(OfMetric):
    """A case's profile: of two revisions, or of head alone. Costs are in the metric's unit."""

    case: str
    metric: MetricByName
    node: str = ""
    base: float | None = None
    head: float | None = None
    change: float | None = None  # These three are as the gate measured them, with no profiler.
    low: float | None = None
    high: float | None = None
    functions: Sequence[Function] = ()  # Worst first.
    profiler: str | None = None
    pairs: int = 0
    problem: str | None = None  # Why there is no profile.
    note: str | None = None
    run: int | None = None  # With which it is stored.
    stacks: Annotated[Stacks | None, internal()] = None  # None once it is pruned.

    @property
    def title(self) -> str:
        return case_title(self.case, self.metric)

    @property
    def blamed(self) -> list[Function]:
        return [function for function in self.functions if function.blamed]


@dataclass(frozen=True)
class StoredProfile:
    """An explanation with its stacks, which are too large to go wherever the explanation does."""

    explanation: Explanation
    stacks: Stacks | None
