"""One result on its way into the store, from a file or from a round."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, Field

from benchfleet.agent.machine.model import CoreType, Cpu
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import TIME, Metric


def in_utc(moment: datetime) -> datetime:
    """Return a time in UTC. One without a zone is UTC, so that it is the same everywhere."""
    if not 1900 < moment.year < 9000:
        raise ValueError(f"the year {moment.year} is out of range")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


LARGEST = 1e150  # Of any number in a result, so that no unit or ratio can make it overflow.
T = TypeVar("T")
# Without fail_fast, a long list of bad items takes gigabytes for its errors.
Items = Annotated[list[T], Field(fail_fast=True)]
Duration = Annotated[float, Field(ge=0, le=1e30)]
Moment = Annotated[datetime, AfterValidator(in_utc)]
Milliseconds = Annotated[float, Field(ge=0, lt=1e14)]  # Since 1970.
# This begins the key of an asv machine's cpu, which stands in until benchfleet probes that node.
UNPROBED = "unprobed "
LEAST = "least"  # The statistic of the times that benchfleet measures.


@dataclass(frozen=True)
class KnownCpu:
    """As much of a cpu as a file tells."""

    key: str
    arch: str
    name: str
    features: tuple[str, ...] = ()

    @classmethod
    def named(cls, name: str, arch: str = "unknown") -> "KnownCpu":
        return cls(Cpu(arch, name, (CoreType(name, None),), ()).key, arch, name)


@dataclass(frozen=True)
class KnownDevice:
    """A GPU, or a set of them. Files of version 0.1.0 give only its name."""

    name: str
    key: str | None = None
    kind: str = "unknown"


@dataclass(frozen=True, slots=True)
class Origin:
    """Where and when a result was measured, as far as that is known."""

    project: str | None = None
    node: str | None = None
    time: datetime | None = None
    revision: str | None = None
    branch: str | None = None
    committed: datetime | None = None
    dirty: bool = False
    cpu: KnownCpu | None = None
    environment: Mapping[str, str] | None = None
    device: KnownDevice | None = None
    may_feed_history: bool = True  # If not, it is known to be off the main branch, or dirty.
    subject: str | None = None  # Of the revision's commit.


@dataclass(slots=True)
class Entry:
    case: str
    origin: Origin = Origin()
    value: float | None = None
    metric: Metric = TIME
    status: Status = Status.OK
    reason: str | None = None
    samples: Sequence[float] = ()
    spread: float | None = None
    threads: int | None = None
    rates: Mapping[str, float] = field(default_factory=dict)
    counters: Mapping[str, float] | None = None
    suite: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    warning: str | None = None  # Why its value is doubtful.
    attachments: Mapping[str, bytes] | None = None
    round_values: Sequence[float] = ()  # One for each process, where benchfleet measured it.
    warned_rounds: int = 0
    cycles: float | None = None  # Of a call, if the value is its time and the clock was measured.
    round_cycles: Sequence[float] = ()
    # How a time was made from its samples: LEAST, "median", "mean" or "slope". Times that were made
    # in different ways never share a series. It is None if the file does not tell.
    statistic: str | None = None
    least: float | None = None  # The fastest single call, if the value is another statistic.
    # These two stand in for `round_values`, which benchfleet's own JSON and CSV do not hold.
    rounds: int | None = None
    margin: float | None = None  # The log ratio from the value to either end of its interval.
    better_is_set: bool = False  # The metric's direction is from a setting, and not from the file.
    # Its file names several measures, and none as the main one: see store/first_metrics.py.
    may_be_first: bool = False

    @property
    def clock_hz(self) -> float | None:
        return self.cycles / self.value if self.cycles and self.value else None

    @property
    def work(self) -> dict[str, float]:
        """Return the amount that one call gets through, for each rate's unit."""
        return {unit: rate * (self.value or 0) for unit, rate in self.rates.items()}


class Remark(NamedTuple):
    """Something that a reader left out of a file, or had to interpret."""

    text: str
    case: str | None = None  # The case that was left without a result.


Remarks = Callable[[Remark], None]


def from_milliseconds(time: float) -> datetime:
    return datetime.fromtimestamp(time / 1000, UTC)


DETACHED = "(detached head)"  # The branch of a checkout that is on none.


def facts(**values: object) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if value not in (None, "")}
