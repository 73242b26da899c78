"""What crosses between the store and the rest of the orchestrator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from benchfleet.agent.measure.messages import Status
from benchfleet.kernels.case import Threads

BUILT_IN = "benchfleet"  # The project of the built-in suites.


class Kind(StrEnum):
    MEASURE = "measure"
    GATE = "gate"
    BISECT = "bisect"
    IMPORT = "import"


class State(StrEnum):
    """Of a run, and of a job."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (State.QUEUED, State.RUNNING)


class Mode(StrEnum):
    """What a lab's owner wants of a node."""

    ACTIVE = "active"
    DRAINED = "drained"
    RETIRED = "retired"


class Profile(StrEnum):
    QUICK = "quick"
    FULL = "full"


@dataclass(frozen=True)
class Request:
    """What to measure, and where."""

    patterns: tuple[str, ...] = ()
    profile: Profile = Profile.QUICK
    threads: tuple[Threads, ...] = ()
    isa: str | None = None
    selector: str = ""
    one_per_cpu: bool = False
    only_nodes: tuple[str, ...] = ()  # Narrows the selector, for a retry.
    case_timeout: float = 180  # Seconds.
    offline_wait: float = 600
    file: str | None = None  # For an import, in place of all that.


@dataclass(frozen=True)
class NodeRecord:
    id: int
    name: str
    cpu: str | None = None  # Its key.
    cpu_name: str | None = None
    arch: str | None = None
    features: frozenset[str] = frozenset()
    core_types: tuple[Mapping[str, Any], ...] = ()
    cores: int | None = None
    usable_cores: Mapping[str, int] = field(default_factory=dict)  # By role.
    numa_nodes: int = 1
    os: str | None = None
    memory_bytes: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    in_fleet: bool = False
    online: bool = False
    mode: Mode = Mode.ACTIVE
    seen_at: datetime | None = None

    @property
    def state(self) -> str:
        if self.mode != Mode.ACTIVE:
            return self.mode
        return "standalone" if not self.in_fleet else "online" if self.online else "offline"


@dataclass(frozen=True)
class JobRecord:
    id: int
    run: int
    node: str
    state: State
    reason: str | None  # Why it failed, or why it waits.
    rounds_done: int
    rounds_total: int | None  # Known once it is planned.


@dataclass(frozen=True)
class RunRecord:
    id: int
    kind: Kind
    state: State
    reason: str | None
    project: str
    request: Request
    local: bool
    schedule: str | None
    created_at: datetime
    finished_at: datetime | None
    jobs: tuple[JobRecord, ...]


@dataclass(frozen=True)
class ScheduleRecord:
    name: str
    cron: str
    timezone: str
    request: Request
    next_at: datetime | None  # None while it is paused.


@dataclass(frozen=True)
class OpenJob:
    """All that the coordinator's decisions know of a job."""

    id: int
    node: str
    started: bool
    handicap: float  # Seconds that it lets more urgent work go first.
    served_at: datetime  # When it last got a round; at first, when it was queued.
    offline_wait: float
    waiting_since: datetime | None = None  # For its node to come back.
    not_before: datetime | None = None  # Put off until then.


@dataclass(frozen=True)
class Plan:
    cases: tuple[str, ...]
    rounds: tuple[tuple[int, ...], ...]  # Indexes into the cases.


@dataclass(frozen=True)
class ResultRecord:
    id: int
    series: int
    project: str
    case: str
    suite: str
    params: Mapping[str, Any]
    unit: str
    better: str  # "lower" or "higher"
    node: str
    cpu: str | None
    cpu_name: str | None
    arch: str | None
    run: int
    revision: str | None
    measured_at: datetime
    status: Status
    reason: str | None
    value: float | None
    spread: float | None  # Between rounds, as a share of the value.
    threads: int | None
    doubt: str | None
    rates: Mapping[str, float]
    counters: Mapping[str, float] | None = None
    rounds: int = 0  # Independent processes behind the value.
    environment_id: int | None = None
    in_history: bool = True
