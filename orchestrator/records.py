"""What crosses between the store and the rest of the orchestrator."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import short_revision
from benchfleet.agent.projects.messages import Listed, Trouble
from benchfleet.kernels.case import Threads
from benchfleet.kernels.catalog import matches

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
class Source:
    """One revision of a project."""

    snapshot: str
    config: str  # The text of its benchfleet.toml.
    revision: str | None = None
    dirty: bool = False
    branch: str | None = None
    position: int | None = None  # In commit order.
    feeds_history: bool = False

    @property
    def title(self) -> str:
        return (
            short_revision(self.revision)
            if self.revision and not self.dirty
            else "the working tree"
        )


@dataclass(frozen=True)
class GateTerms:
    threshold: float = 0.02
    thresholds: tuple[tuple[str, float], ...] = ()  # By pattern.
    on: tuple[str, ...] = ()  # One node for each selector.
    allow: tuple[str, ...] = ()
    budget: float = 600  # Seconds of measuring on each node.
    shard: tuple[int, int] = (1, 1)
    bisecting: bool = False
    strict: bool = False  # An inconclusive case fails the gate.

    def threshold_of(self, case: str) -> float:
        """The longest pattern that matches decides."""
        fitting = (it for it in self.thresholds if matches(it[0], case))
        return max(fitting, key=lambda it: len(it[0]), default=("", self.threshold))[1]


@dataclass(frozen=True)
class ImportOptions:
    """The options of an import that a second import of the same file can correct."""

    branch: str | None = None
    main_branch: str | None = None
    here: bool = False
    decimal: str | None = None
    dates: str | None = None

    def corrected_by(self, later: "ImportOptions") -> "ImportOptions":
        return replace(self, **{name: value for name, value in vars(later).items() if value})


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
    project: str = BUILT_IN
    sources: tuple[Source, ...] = ()  # A project's revision; or a gate's base and head.
    gate: GateTerms | None = None
    checkout: str = ""  # The folder that they came from.
    web_address: str | None = None  # Of its repository.
    repository: str | None = None  # A git URL, from which the coordinator takes the source.
    branch: str | None = None
    import_options: ImportOptions | None = None
    repeats_others: bool = False  # An import left out results that other runs had.

    @property
    def unfetched(self) -> bool:
        return bool(self.repository and not self.sources)

    @property
    def kind(self) -> Kind:
        if not self.gate:
            return Kind.MEASURE
        return Kind.BISECT if self.gate.bisecting else Kind.GATE


@dataclass(frozen=True)
class Trial:
    """One case of a gate, on one node. Each pair gives the logarithm of head ÷ base."""

    case: str
    base: Listed | None
    head: Listed | None
    trouble: Trouble | None = None
    screening: tuple[float, ...] = ()
    confirming: tuple[float, ...] = ()
    alpha: float | None = None  # Its share of the error rate, once it is a suspect.
    base_values: tuple[float, ...] = ()  # One for each process.
    head_values: tuple[float, ...] = ()
    seconds: float = 0
    glaring_pairs: int | None = None  # Planned for an early confirmation; 0 once that has failed.
    first_calls: tuple[tuple[float, float], ...] = ()  # Seconds on base and head, for each pair.
    until_first_calls: tuple[tuple[float, float], ...] = ()
    alone: bool = False  # Its first calls differ, so no other case shares its processes.
    real_times: tuple[tuple[float, float], ...] = ()
    warning: str | None = None

    @property
    def listed(self) -> Listed:
        return self.head or self.base or Listed(self.case, "")

    @property
    def better(self) -> str:
        return self.listed.better

    @property
    def pair_seconds(self) -> float:
        return self.seconds / max(1, len(self.head_values))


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
    allow_projects: bool = False
    gpus: tuple[str, ...] = ()  # Their names.

    @classmethod
    def of(cls, name: str, machine: Machine) -> "NodeRecord":
        """As much as a selector needs, without a database."""
        cpu = machine.cpu
        what = cpu.key, cpu.name, cpu.arch, frozenset(cpu.features)
        gpus, memory = tuple(it.name for it in machine.gpus), machine.memory_bytes
        return cls(0, name, *what, (), cpu.cores, os=machine.os, memory_bytes=memory, gpus=gpus)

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
    unreadable: str | None = None  # What is wrong with its stored request, which is then a blank.


@dataclass(frozen=True)
class ScheduleRecord:
    name: str
    cron: str
    timezone: str
    request: Request
    next_at: datetime | None  # None while it is paused.
    unreadable: str | None = None  # What is wrong with its stored request, which is then a blank.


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
    device: str | None = None  # Its name, unless it is the CPU alone.
    device_key: str | None = None
    position: int | None = None  # Of its revision, in commit order.


class CaseRecord(NamedTuple):
    id: int
    project: str
    name: str
    suite: str
    params: Mapping[str, Any]
    unit: str
    better: str


class Latest(NamedTuple):
    """A series' latest value, light enough to read for a whole fleet at once."""

    node: str
    cpu: str | None
    case: CaseRecord
    value: float
    rate: float | None
    spread: float | None
    threads: int | None
    doubt: str | None
    run: int
    device: int | None = None
