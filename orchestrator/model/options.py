"""What users can ask for. Front ends fill these in, and services carry them out."""

import math
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from benchfleet.agent.errors import BadInput
from benchfleet.kernels.case import Threads
from benchfleet.kernels.catalog import matches, suggestion

BUILT_IN = "benchfleet"  # The project of the built-in suites.
USUAL_MAIN_BRANCHES = ("main", "master", "trunk")
DEFAULT_THRESHOLD = 0.02
Unmatched = Mapping[str, str | None]  # Each pattern that takes in no case → what may be meant.


class Profile(StrEnum):
    QUICK = "quick"
    FULL = "full"


DEFAULT_PRECISION = 0.03


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The cases, metrics and nodes of any kind of run."""

    patterns: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()  # By default, those that each suite asks for.
    selector: str = ""
    one_per_cpu: bool = False
    only_nodes: tuple[str, ...] = ()  # Narrows the selector, for a retry.
    case_timeout: float = 180  # Seconds.
    offline_wait: float = 600


@dataclass(frozen=True, kw_only=True)
class KernelSettings:
    profile: Profile = Profile.QUICK
    threads: tuple[Threads, ...] = ()
    isa: str | None = None


@dataclass(frozen=True, kw_only=True)
class Effort:
    """How long a run goes on, once each case has had its fewest rounds."""

    precision: float = DEFAULT_PRECISION  # A case with a wider interval gets more rounds,
    time_limit: float | None = None  # until its node has measured for so many seconds.

    def check_effort(self) -> None:
        if not (0 < self.precision < math.inf and 0 <= (self.time_limit or 0) < math.inf):
            raise BadInput("the precision must be above 0, and the time limit must not be negative")


@dataclass(frozen=True, kw_only=True)
class RunOptions(Selection, KernelSettings, Effort):
    """A run of the built-in suites; or of the project in `folder`, or at `repository`."""

    folder: Path | None = None
    revision: str | None = None  # One, or a range. By default, the working tree.
    repository: str | None = None
    branch: str | None = None


@dataclass(frozen=True, kw_only=True)
class GateOptions(Selection):
    """What the command line sets for a gate or a bisection, over the project's `[gate]`."""

    threshold: float | None = None
    budget: float | None = None
    on: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    shard: tuple[int, int] = (1, 1)
    strict: bool = False
    explain: int | None = None
    changed: bool = False


@dataclass(frozen=True, kw_only=True)
class BisectOptions(GateOptions):
    good: str | None = None
    bad: str | None = None
    alert: int | None = None  # From which to take whatever else is not given.


@dataclass(frozen=True)
class Place:
    """Where to measure. With no fleet, that is this machine in any case."""

    local: bool = False
    node: str | None = None  # This machine's name, if not the host's.


@dataclass(frozen=True)
class ImportOrigin:
    """What a user says of a file's results. With other values, the file is another measurement."""

    project: str | None = None
    node: str | None = None
    revision: str | None = None
    time: str | None = None


@dataclass(frozen=True)
class ImportOptions:
    """The options of an import that a second import of the same file can correct."""

    branch: str | None = None
    main_branch: str | None = None
    here: bool = False
    decimal: str | None = None
    dates: str | None = None
    better: tuple[str, ...] = ()  # Each is "higher" or "lower", perhaps after "PATTERN=".

    def corrected_by(self, later: "ImportOptions") -> "ImportOptions":
        return replace(self, **{name: value for name, value in vars(later).items() if value})


def is_wanted(patterns: Sequence[str], case: str) -> bool:
    """Return whether patterns take in a case. No pattern at all takes in every case."""
    return not patterns or any(matches(pattern, case) for pattern in patterns)


def unmatched(patterns: Sequence[str], cases: Collection[str]) -> Unmatched:
    """Return the patterns that take in none of these cases."""
    lacking = (pattern for pattern in patterns if not any(matches(pattern, case) for case in cases))
    return {pattern: suggestion(pattern, cases) for pattern in lacking}


def advice_on(lacking: Unmatched, command: str = "cases") -> str:
    """Return what may have been meant, as a shell takes it, and the command that lists cases."""
    meant = " ".join(shlex.quote(pattern) for pattern in lacking.values() if pattern)
    return f"({meant and f'did you mean {meant}? '}see: benchfleet {command})"


def no_match(lacking: Unmatched) -> BadInput:
    return BadInput(f"no case matches {' '.join(lacking)} {advice_on(lacking)}")


def the_one_case(pattern: str, cases: Sequence[str], otherwise: Sequence[str] = ()) -> str:
    """Return the case that a pattern names; or, if it matches none, the first of `otherwise`."""
    matching = [pattern] if pattern in cases else [name for name in cases if matches(pattern, name)]
    if len(matching := list(dict.fromkeys(matching))) > 1:
        raise BadInput(f"{pattern} matches {len(matching)} cases: name one, such as {matching[0]}")
    if not (matching or otherwise):
        raise no_match(unmatched([pattern], cases))
    return (matching or otherwise)[0]
