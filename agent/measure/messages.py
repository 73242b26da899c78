"""What the coordinator asks of a node, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from benchfleet.agent.machine.model import Machine


class Status(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"  # This machine cannot run it.
    WRONG = "wrong"  # Its output differs from the reference.
    FAILED = "failed"
    TIMEOUT = "timeout"

    @property
    def broken(self) -> bool:
        return self not in (Status.OK, Status.SKIPPED)


@dataclass(frozen=True)
class RoundRequest:
    cases: tuple[str, ...]
    timeout: float = 180  # Seconds for one case, on top of what its size explains.


@dataclass(frozen=True)
class Outcome:
    """One case in one round."""

    case: str
    status: Status
    reason: str | None = None  # Why it is not ok; or what a reader of its result should know.
    samples: tuple[float, ...] = ()  # Seconds per call.
    work: Mapping[str, float] = field(default_factory=dict)  # Rate unit → amount in one call.
    threads: int | None = None
    counters: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Noise:
    """What else went on during a round."""

    load: float = 0  # The CPUs that other processes took, over the usable ones or 8 at most.
    steal: float = 0  # The share that the hypervisor took.
    jitter: float = 0  # The typical case's interquartile range of samples, over their median.
    megahertz: float | None = None
    clock_drop: float = 0  # How far the clock's low readings lie under its high ones.


@dataclass(frozen=True)
class RoundReport:
    machine: Machine
    outcomes: tuple[Outcome, ...]
    noise: Noise | None  # None for a build.
    seconds: float
    started: float  # Unix time on the node, once it had the host lock.
    log: str = ""
    environment: Mapping[str, str] | None = None  # Of its results, if not the machine's own.
