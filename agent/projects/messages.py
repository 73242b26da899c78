"""What the coordinator asks of a node for a project, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from benchfleet.agent.measure.messages import RoundReport, Status

if TYPE_CHECKING:
    from benchfleet.agent.projects.config import Suite


@dataclass(frozen=True)
class Recipe:
    """One revision, with what its benchfleet.toml says for one node."""

    project: str
    title: str  # For messages.
    snapshot: str
    build: str | None
    build_timeout: float
    env: Mapping[str, str]
    suites: "tuple[Suite, ...]"
    case_timeout: float = 180  # For a suite that gives none.
    checkout: str = ""  # Where the user has the repository. No module may come from there.
    archive: bytes | None = field(default=None, repr=False)  # Unless the node should have it.


@dataclass(frozen=True)
class Listed:
    """A case that a revision has; or, if it is not ok, a part of a suite that is not timed."""

    name: str
    suite: str
    address: str = ""  # By which its runner finds it.
    unit: str = "s"
    better: str = "lower"
    status: Status = Status.OK
    reason: str | None = None
    output: str = ""
    sources: Mapping[str, str] = field(default_factory=dict)  # What defines it → a hash of that.


@dataclass(frozen=True)
class Listing:
    round: RoundReport
    sides: tuple[tuple[Listed, ...], ...] = ()
    failure: str | None = None  # Of a build.


@dataclass(frozen=True)
class Wanted:
    sides: tuple[Listed | None, ...]  # As each recipe has the case. Head is the last.
    passes: int = 1
    alone: bool = False  # No other case may run in its process before it.

    @property
    def case(self) -> Listed:
        return next(side for side in reversed(self.sides) if side)


@dataclass(frozen=True)
class ProjectRound:
    recipes: tuple[Recipe, ...]
    cases: tuple[Wanted, ...] = ()
    seconds: float = 1e9  # After which it starts no more of them.


@dataclass(frozen=True)
class Trouble:
    side: int
    status: Status
    reason: str
    output: str = ""
    unmeasured: bool = False  # Both sides ran, and their values cannot be compared.


@dataclass(frozen=True)
class Observations:
    """What one process showed of a case, beside its samples."""

    first_call: float | None = None  # Seconds.
    until_first_call: float | None = None  # Seconds of imports, set-up and that call together.
    real_time: float | None = None  # Seconds per call, where the samples are CPU time.
    warning: str | None = None
    work: Mapping[str, float] = field(default_factory=dict)  # Rate unit → amount in one call.
    counters: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Timing:
    """One case in one round."""

    # For each pass, each side's turns, each with its samples.
    passes: list[list[list[list[float]]]] = field(default_factory=list)
    seconds: float = 0
    trouble: Trouble | None = None
    observations: list[list[Observations]] = field(default_factory=list)  # By pass, then side.


@dataclass(frozen=True)
class Timings:
    round: RoundReport
    cases: Mapping[str, Timing]
