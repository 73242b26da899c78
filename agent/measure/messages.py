"""What the coordinator asks of a node, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Generic, TypeVar

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.metrics.metric import Metric

T = TypeVar("T")
CASE_TIMEOUT = 180  # Seconds after which a case is stopped, unless the user gives another limit.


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
class Reading:
    """The samples of one metric in one process, by turn. In a gate, the two sides take turns."""

    metric: Metric
    turns: Sequence[Sequence[float]] = ()

    @property
    def samples(self) -> list[float]:
        return [sample for turn in self.turns for sample in turn]

    @property
    def value(self) -> float:
        return self.metric.summarise(self.samples)


@dataclass(frozen=True)
class Measurement:
    """What one process yields for one case. Unless it is ok, its readings have no samples."""

    case: str = ""
    readings: Sequence[Reading] = ()
    status: Status = Status.OK
    reason: str | None = None  # Why it is not ok; or what a reader of its result should know.
    work: Mapping[str, float] = field(default_factory=dict)  # Rate unit → amount in one call.
    threads: int | None = None
    counters: Mapping[str, float] = field(default_factory=dict)
    attachments: Mapping[str, bytes] = field(default_factory=dict)  # By file name.
    first_call: float | None = None  # Seconds.
    until_first_call: float | None = None  # Seconds of imports, set-up and that call together.
    real_time: float | None = None  # Seconds per call, where the samples are CPU time.
    cycles: float | None = None  # Of a call, from its time and the clock of its core.
    disturbance: str | None = None  # Why it is doubtful, whatever the rest of its round met.
    gpus: tuple[str, ...] = ()  # The cards that a project's case worked on.
    # It was seen to use one thread, and nothing else that another lane may want, such as a port.
    can_share: bool = False
    holds_lock: bool = False  # Or a fixed port, while it is set up. The other side has to wait.
    set_up_files: frozenset[str] = frozenset()  # That its set-up wrote. They must not be shared.


def in_cycles(seconds: Sequence[float], before: float | None, after: float | None) -> list[float]:
    """Return samples in cycles, given the clock on both sides of them.

    A disturbance can only lower a reading of the clock, so the higher one counts.
    """
    return [sample * max(before, after) for sample in seconds] if before and after else []


@dataclass(frozen=True)
class Noise:
    """What else went on during a round."""

    load: float = 0  # The CPUs that other processes took, over the usable ones or 8 at most.
    steal: float = 0  # The share that the hypervisor took.
    jitter: float = 0  # The typical case's interquartile range of samples, over their median.
    megahertz: float | None = None
    clock_drop: float = 0  # How far the clock's low readings lie under its high ones.


@dataclass(frozen=True)
class RoundReport(Generic[T]):
    """A node's answer to any round. Only the job that asked knows what its `content` is."""

    content: T
    machine: Machine
    noise: Noise | None  # None for a build.
    seconds: float
    started: float  # Unix time on the node, once it had the host lock.
    log: str = ""
    environment: Mapping[str, str] | None = None  # Of its results, if not the machine's own.
    of_variants: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # Their own.
