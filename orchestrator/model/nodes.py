"""Nodes, and how they are doing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from benchfleet.agent.machine.model import CoreType, Machine
from benchfleet.agent.measure.messages import Noise
from benchfleet.orchestrator.model.checks import NodeCheck
from benchfleet.orchestrator.model.enrolments import SLURM, Absence
from benchfleet.orchestrator.model.public import (
    Public,
    SortedNames,
    derived,
    derived_as,
    internal,
)
from benchfleet.orchestrator.model.results import Result
from benchfleet.orchestrator.model.runs import Job

# By a cpu's key and a role of its cores: "l1d", "l2" and "l3" → the bytes of one such cache.
CacheSizes = Mapping[tuple[str | None, str], Mapping[str, int]]


class NodeMode(StrEnum):
    ACTIVE = "active"
    DRAINED = "drained"
    RETIRED = "retired"


@dataclass(frozen=True)
class Node(Public):
    id: Annotated[int, internal(0)]
    name: str
    cpu: str | None = None  # Its key.
    cpu_name: str | None = None
    arch: str | None = None
    features: SortedNames = frozenset()
    core_types: Annotated[tuple[CoreType, ...], internal()] = ()
    cores: int | None = None
    usable_cores: Mapping[str, int] = field(default_factory=dict)  # By role.
    numa_nodes: Annotated[int, internal()] = 1
    os: str | None = None
    memory_bytes: int | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    in_fleet: bool = False
    online: bool = False
    mode: NodeMode = NodeMode.ACTIVE
    seen_at: datetime | None = None
    allow_projects: bool = False
    gpus: tuple[str, ...] = ()  # Their names.
    gpu_memory_bytes: int | None = None  # Of the one that has most.
    added_as: str | None = None  # Its address in `nodes add`.
    absence: Absence | None = None  # Why Slurm has not yet started it for the work that waits.
    drained_for: str | None = None  # The fault for which a check has drained it.

    @classmethod
    def of(cls, name: str, machine: Machine) -> "Node":
        """Describe a machine as far as a selector needs, without a database."""
        cpu = machine.cpu
        what = cpu.key, cpu.name, cpu.arch, frozenset(cpu.features)
        gpus, memory = tuple(gpu.name for gpu in machine.gpus), machine.memory_bytes
        node = cls(0, name, *what, (), cpu.cores, os=machine.os, memory_bytes=memory, gpus=gpus)
        return replace(node, gpu_memory_bytes=machine.gpu_memory_bytes)

    @derived
    def state(self) -> str:
        if self.mode != NodeMode.ACTIVE:
            return self.mode
        if not (self.in_fleet or self.added_as):
            return "standalone"
        if self.online or self.is_offline:
            return "online" if self.online else "offline"
        return "waiting" if self.absence else "standby"

    @property
    def is_offline(self) -> bool:
        """Whether a fleet has lost it. A drained node may be offline too."""
        if self.online or self.mode == NodeMode.RETIRED:
            return False
        if (self.added_as or "").startswith(SLURM):
            return bool(self.absence and not self.absence.expected)
        return self.in_fleet or bool(self.added_as)

    @property
    def condition(self) -> str:
        """Its state for people, in which being drained does not hide being offline."""
        hidden = self.mode == NodeMode.DRAINED and self.is_offline
        return f"{self.state}, offline" if hidden else self.state

    @property
    def caches(self) -> Mapping[str, int]:
        """The size of each cache of its performance cores, as the OS reports it."""
        return next((kind.caches for kind in self.core_types if kind.role == "performance"), {})

    @derived_as("core_types")
    def core_counts(self) -> str:
        """The count of each type of core: by role, or by name where roles would repeat."""
        if len(self.core_types) < 2:
            return str(self.cores or "")
        repeat = len({kind.role for kind in self.core_types}) < len(self.core_types)
        counts = (f"{kind.count} {kind.name if repeat else kind.role}" for kind in self.core_types)
        return " + ".join(counts)

    @property
    def performance_cores(self) -> int:
        """The cores that `threads=all` takes, unless something limits it; 0 if not known."""
        return sum(kind.count or 0 for kind in self.core_types if kind.role == "performance")

    @derived
    def cores_in_use(self) -> str:
        """Its cores, as in "2 of 8" where `taskset` or a quota leaves benchfleet only some."""
        usable = sum(self.usable_cores.values())
        is_limited = 0 < usable < (self.cores or 0)
        return f"{usable} of {self.core_counts}" if is_limited else self.core_counts


@dataclass(frozen=True)
class Lag:
    """How far some of a node's parts are behind those of others with the same cpu."""

    suite: str  # Their kind.
    slowdown: float
    cases: int  # The faulty ones,
    of_cases: int  # of so many.


@dataclass(frozen=True)
class NodeStatus(Node):
    noise: Noise | None = None  # The median of its recent rounds.
    job: Job | None = None
    check: NodeCheck | None = None
    last_run: int | None = None
    last_run_at: datetime | None = None

    @derived
    def slower_than_twins(self) -> Lag | None:
        """The kind of part in which its checks have found it furthest behind."""
        lags = (
            Lag(kind, standing.behind_twins, standing.faulty_parts, standing.parts)
            for kind, standing in (self.check.kinds.items() if self.check else ())
            if standing.behind_twins
        )
        return max(lags, key=lambda lag: lag.slowdown, default=None)


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"  # Work cannot be done until it is mended.


@dataclass(frozen=True)
class Check:
    """Something that was looked at, with what to do if it needs attention."""

    check: str
    level: Level
    found: str
    advice: str | None = None
    page: Annotated[str | None, internal()] = None  # Of the dashboard.


@dataclass(frozen=True)
class LabStatus:
    version: str  # Of benchfleet.
    has_fleet: bool
    coordinator_is_down: bool


@dataclass(frozen=True)
class FleetStatus:
    nodes: Sequence[NodeStatus]
    problems: Sequence[Check]  # The gravest first.
    coordinator_is_down: bool
    latest: Sequence[Result]  # Of every node.
