"""Runs, their jobs and schedules."""

import os
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field, PlainSerializer

from benchfleet.agent.names import short_revision
from benchfleet.orchestrator.model.options import BUILT_IN, RunOptions
from benchfleet.orchestrator.model.progress import GateProgress
from benchfleet.orchestrator.model.public import (
    ON_REQUEST,
    Public,
    derived,
    derived_as,
    from_stored,
    internal,
)
from benchfleet.orchestrator.model.values import Flag, Text
from benchfleet.orchestrator.model.wording import joined

MEASURE, IMPORT = "measure", "import"  # The kinds of run that store results.
PROFILE, GATE, RANK, CHECK = "profile", "gate", "rank", "check"
PASSED = "passed"


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self not in (RunState.QUEUED, RunState.RUNNING)


@dataclass(frozen=True)
class Source:
    """One revision of a project."""

    snapshot: Annotated[str, Field(description="The key of an uploaded snapshot.")]
    config: Annotated[str, Field(description="Its benchfleet.toml. Default: the snapshot's.")] = ""
    revision: Text | None = None
    dirty: Flag = False
    branch: Text | None = None
    position: Annotated[int, Field(ge=-(1 << 62), le=1 << 62)] | None = None  # In commit order.
    feeds_history: Flag = False
    tag: Text | None = None  # The latest that names a version.
    subject: str | None = None  # Of its commit.

    @property
    def title(self) -> str:
        if self.dirty:
            return "the working tree"
        return short_revision(self.revision) or f"snapshot {self.snapshot[:12]}"


@dataclass(frozen=True)
class Submission:
    """What the store keeps of a request, whatever its kind."""

    kind: str
    project: str
    request: Mapping[str, Any]  # As JSON, which only its kind of job can read.
    sources: tuple[Source, ...] = ()
    web_address: str | None = None  # Of the project's repository.


@dataclass(frozen=True, kw_only=True)
class RequestInBrief(RunOptions):
    """The public fields of any kind's request. Those that a kind lacks show their defaults."""

    project: str = BUILT_IN
    file: str | None = None
    sources: list[dict[str, Any]] = field(default_factory=list)
    gate: dict[str, Any] | None = None
    checkout: str = ""
    web_address: str | None = None
    repository: str | None = None
    branch: str | None = None


def _in_brief(stored: object) -> RequestInBrief:
    return from_stored(RequestInBrief, stored)


StoredRequest = Annotated[Any, PlainSerializer(_in_brief)]


@dataclass(frozen=True)
class Job(Public):
    id: int
    run: int
    node: str
    state: RunState
    reason: str | None  # Why it failed, or why it waits.
    rounds_done: int
    rounds_total: int | None  # Known once it is planned.
    log: Annotated[str | None, ON_REQUEST] = None
    gate: GateProgress | None = None  # Once a gate has listed its cases.

    @derived
    def cases_decided(self) -> int | None:
        return self.gate.decided if self.gate else None

    @derived
    def cases_total(self) -> int | None:
        return self.gate.cases if self.gate else None

    @derived
    def regressions(self) -> int | None:
        return self.gate.regressed if self.gate else None

    @derived
    def seconds_left(self) -> float | None:
        return self.gate.seconds_left if self.gate and not self.state.ended else None

    @property
    def share_done(self) -> float | None:
        """The share of its cases that are decided, or else of its rounds that are done."""
        if self.state == RunState.DONE:
            return 1
        if self.gate:
            return self.gate.decided / max(1, self.gate.cases)
        return self.rounds_done / self.rounds_total if self.rounds_total else None

    @property
    def progress(self) -> str:
        if self.state != RunState.RUNNING:
            return joined(self.state, self.reason, by=": ").partition("\n")[0]
        if self.gate:
            return self.reason or str(self.gate)
        if not (self.rounds_done or self.rounds_total):
            return self.reason or "building"
        return self.reason or joined(f"round {self.rounds_done + 1}", self.rounds_total, by=" of ")


@dataclass(frozen=True)
class Run:
    id: int
    kind: str
    state: RunState
    reason: str | None
    project: str
    request: StoredRequest
    local: bool
    schedule: str | None
    created_at: datetime
    finished_at: datetime | None
    jobs: tuple[Job, ...]
    what: str = ""  # Its request in words, once a service has read that.
    submitted_by: str | None = None  # Unknown for a run that came straight to the database.
    # Once a service has read its request: the revisions that it measures, and the address of the
    # repository that those came from, which may be a fork.
    revisions: Annotated[tuple[str, ...], internal()] = ()
    web_address: Annotated[str | None, internal()] = None
    verdict: Annotated[str | None, ON_REQUEST] = None  # A gate's: "passed", or why it failed.
    obstacle: Annotated[str | None, ON_REQUEST] = None  # What keeps it from going on.
    profile_of: int | None = None  # The gate that this run profiles.
    profiled_by: tuple[int, ...] = ()  # The runs that profile this gate.

    @property
    def condition(self) -> str:
        """Its state for people. A gate that ran to its end may still have failed."""
        if self.verdict in (None, PASSED):
            return self.verdict or self.state
        return f"failed: {self.verdict}"

    @property
    def has_verdicts(self) -> bool:
        return self.kind not in (MEASURE, IMPORT, PROFILE, RANK, CHECK)


@dataclass(frozen=True)
class Activity:
    """The queue in brief. It differs from an earlier one if a run has come, begun or ended."""

    newest_run: int | None
    open_runs: Mapping[int, RunState]
    coordinator_is_down: bool


Watch = Callable[[Run], None]  # Is shown a run again and again, until that has ended.
Tell = Callable[[str], None]  # Passes a line on to the user.


def new_holder() -> str:
    """Return a name under which this process can hold a lease."""
    return f"{socket.gethostname()}, process {os.getpid()} ({os.urandom(3).hex()})"


@dataclass(frozen=True)
class Schedule(Public):
    name: str
    cron: str
    timezone: str
    request: StoredRequest
    next_at: datetime | None  # None while it is paused.
    what: str = ""
    last_run: Annotated[Run | None, internal()] = None
    # When it is added: why, as things stand, it would measure nothing.
    obstacle: Annotated[str | None, ON_REQUEST] = None

    @derived_as("last_run")
    def last_run_id(self) -> int | None:
        return self.last_run.id if self.last_run else None

    @derived
    def last_run_state(self) -> RunState | None:
        return self.last_run.state if self.last_run else None

    @derived
    def paused(self) -> bool:
        return self.next_at is None


@dataclass(frozen=True)
class Meeting:
    """A round that begins together with those of other jobs of its run, which name it in turn.

    Each job goes through its meetings in order of number, so no two can wait for each other.
    """

    number: int = 0
    nodes: tuple[str, ...] = ()  # The others.


@dataclass(frozen=True)
class OpenJob:
    """All that the coordinator's decisions know of a job."""

    id: int
    run: int
    node: str
    started: bool
    served_at: datetime  # When it last got a round; at first, when it was queued.
    waiting_since: datetime | None = None  # For its node to come back.
    not_before: datetime | None = None  # It is postponed until then.
    reason: str | None = None  # For which it waits.
    meeting: Meeting = Meeting()
    has_company: bool = False  # It is to start with all of that meeting.
    priority_delay: float = 0  # Seconds for which it lets more urgent work go first.
    offline_wait: float = 0
    background: bool = False  # It gets a round only while its node has nothing else to do.


@dataclass(frozen=True)
class ActiveJob:
    """An open job, at its next round."""

    id: int
    run: int
    node: str
    round: int
    losses: int  # Of this round.
    plan: Mapping[str, Any]  # Empty until its kind of job has made one.
    has_company: bool = False  # The others of its meeting start now too.
