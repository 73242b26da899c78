"""The tables. docs/store.md describes them; a change here needs a migration."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

Json = dict[str, Any]
MAX_ID = 1 << 31  # PostgreSQL refuses to compare an id with a larger number.
# Of a series' key. NULLs would all differ.
_OPTIONAL = ("coalesce(cpu_id, 0)", "coalesce(device_id, 0)", "coalesce(statistic, '')")
_BIG_ID = BigInteger().with_variant(Integer(), "sqlite")  # SQLite counts up only INTEGER keys.


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so the zone is put back on reading."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        float: Double,
        datetime: Moment,
        Json: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
    }


class Project(Base):
    __tablename__ = "projects"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    main_branch: Mapped[str | None]  # Whose results make its history.
    web_address: Mapped[str | None]  # Of its repository.


class Cpu(Base):
    __tablename__ = "cpus"
    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    arch: Mapped[str]
    name: Mapped[str]
    microarchitecture: Mapped[str | None]
    cores: Mapped[int | None]
    core_types: Mapped[list[Any]]
    flags: Mapped[list[Any]]


class CpuFeature(Base):
    __tablename__ = "cpu_features"
    cpu_id: Mapped[int] = mapped_column(ForeignKey("cpus.id"), primary_key=True)
    feature: Mapped[str] = mapped_column(primary_key=True, index=True)


class Device(Base):
    __tablename__ = "devices"
    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    kind: Mapped[str]


class Environment(Base):
    __tablename__ = "environments"
    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    facts: Mapped[Json]


class Node(Base):
    __tablename__ = "nodes"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    cpu_id: Mapped[int | None] = mapped_column(ForeignKey("cpus.id"))
    environment_id: Mapped[int | None] = mapped_column(ForeignKey("environments.id"))
    os: Mapped[str | None]
    memory_bytes: Mapped[int | None] = mapped_column(BigInteger)
    usable_cores: Mapped[Json] = mapped_column(default=dict)
    numa_nodes: Mapped[int] = mapped_column(default=1)
    labels: Mapped[Json] = mapped_column(default=dict)
    in_fleet: Mapped[bool] = mapped_column(default=False)
    online: Mapped[bool] = mapped_column(default=False)
    mode: Mapped[str] = mapped_column(default="active")
    seen_at: Mapped[datetime | None]
    allow_projects: Mapped[bool] = mapped_column(default=False)
    gpus: Mapped[list[Any]] = mapped_column(default=list)  # Their names.
    gpu_memory_bytes: Mapped[int | None] = mapped_column(BigInteger)  # Of the largest.
    # With --node. Such a name means one machine, or one pool, in every database; a host's may not.
    name_was_chosen: Mapped[bool] = mapped_column(server_default=false())
    drained_for: Mapped[str | None]  # The fault for which a check has drained it.


class Enrolment(Base):
    __tablename__ = "enrolments"
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"), primary_key=True)
    address: Mapped[str]
    settings: Mapped[Json]
    absence: Mapped[Json | None]  # Of a Slurm node that work waits for.


class Revision(Base):
    __tablename__ = "revisions"
    __table_args__ = (UniqueConstraint("project_id", "name"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    name: Mapped[str]
    branch: Mapped[str | None]
    position: Mapped[int | None] = mapped_column(BigInteger)  # In commit order.
    first_measured_at: Mapped[datetime]  # Which orders it where its position is unknown.
    subject: Mapped[str | None]  # The first line of its commit message.


class Run(Base):
    __tablename__ = "runs"
    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    kind: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    reason: Mapped[str | None]
    request: Mapped[Json]
    local: Mapped[bool] = mapped_column(default=False)  # Has a coordinator of its own.
    schedule: Mapped[str | None] = mapped_column(index=True)
    revision_id: Mapped[int | None] = mapped_column(ForeignKey("revisions.id"))
    base_revision_id: Mapped[int | None] = mapped_column(ForeignKey("revisions.id"))
    file_hash: Mapped[str | None] = mapped_column(unique=True)
    created_at: Mapped[datetime]
    finished_at: Mapped[datetime | None]


class Job(Base):
    __tablename__ = "jobs"
    __table_args__ = (UniqueConstraint("run_id", "node_id"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"), index=True)
    state: Mapped[str] = mapped_column(index=True)
    reason: Mapped[str | None]
    cpu_id: Mapped[int | None] = mapped_column(ForeignKey("cpus.id"))  # In its last round.
    environment_id: Mapped[int | None] = mapped_column(ForeignKey("environments.id"))
    plan: Mapped[Json | None] = mapped_column(deferred=True)
    rounds_done: Mapped[int] = mapped_column(default=0)
    rounds_total: Mapped[int | None]
    losses: Mapped[int] = mapped_column(default=0)  # Of the current round.
    served_at: Mapped[datetime]
    waiting_since: Mapped[datetime | None]
    postponed_since: Mapped[datetime | None] = mapped_column("put_off_since")
    not_before: Mapped[datetime | None]
    log: Mapped[str] = mapped_column(default="", deferred=True)
    progress: Mapped[Json | None]  # A gate's.
    meeting: Mapped[Json | None]  # With other jobs of its run, in its next round.


class Round(Base):
    __tablename__ = "rounds"
    __table_args__ = (Index(None, "node_id", "stored_at"),)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"))
    started_at: Mapped[datetime]  # By the node's clock.
    seconds: Mapped[float]
    stored_at: Mapped[datetime]
    noise: Mapped[Json | None]
    warning: Mapped[str | None] = mapped_column("doubt")


class Trial(Base):
    __tablename__ = "trials"
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    case_name: Mapped[str] = mapped_column(primary_key=True)
    metric: Mapped[str] = mapped_column(primary_key=True)
    pairs: Mapped[Json]


class Explanation(Base):
    """A profile. It is stored with the job whose verdict it explains, or else with its own."""

    __tablename__ = "explanations"
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    case_name: Mapped[str] = mapped_column(primary_key=True)
    metric: Mapped[str] = mapped_column(primary_key=True)
    findings: Mapped[Json]
    stacks: Mapped[Json | None]


class Check(Base):
    """What a check has measured of one kind of a node's parts; and then its verdicts."""

    __tablename__ = "checks"
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    verdict: Mapped[str | None]
    standing: Mapped[Json | None]
    typical: Mapped[Json | None]  # The little that its twins are judged by.
    readings: Mapped[list[Any]]
    findings: Mapped[list[Any] | None]
    past: Mapped[Json | None]  # The node's last good values, this check's among them.


class Snapshot(Base):
    __tablename__ = "snapshots"
    key: Mapped[str] = mapped_column(primary_key=True)
    archive: Mapped[bytes]
    used_at: Mapped[datetime]


class Case(Base):
    __tablename__ = "cases"
    __table_args__ = (UniqueConstraint("project_id", "name"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    name: Mapped[str]
    suite: Mapped[str]
    op: Mapped[str | None]
    dtype: Mapped[str | None]
    params: Mapped[Json]


class Metric(Base):
    __tablename__ = "metrics"
    __table_args__ = (UniqueConstraint("case_id", "name"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"))
    name: Mapped[str]
    unit: Mapped[str]
    better: Mapped[str]
    is_first: Mapped[bool]  # A case has one such at most. The views of 0.1.0 show only that.
    better_from: Mapped[str] = mapped_column(server_default="file")  # See metrics.Basis.


class FormerName(Base):
    """A renamed case's old name, under which files may go on bringing its results."""

    __tablename__ = "former_names"
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)


class Series(Base):
    __tablename__ = "series"
    __table_args__ = (
        Index("uq_series", "metric_id", "node_id", *map(text, _OPTIONAL), unique=True),
    )
    id: Mapped[int] = mapped_column(primary_key=True)
    case_id: Mapped[int] = mapped_column(ForeignKey("cases.id"), index=True)
    metric_id: Mapped[int] = mapped_column(ForeignKey("metrics.id"))
    node_id: Mapped[int] = mapped_column(ForeignKey("nodes.id"), index=True)
    cpu_id: Mapped[int | None] = mapped_column(ForeignKey("cpus.id"))
    device_id: Mapped[int | None] = mapped_column(ForeignKey("devices.id"))
    latest_result_id: Mapped[int | None] = mapped_column(BigInteger)
    statistic: Mapped[str | None]  # As in Entry. It is None while no result has told.


class Result(Base):
    __tablename__ = "results"
    __table_args__ = (
        Index(None, "series_id", "measured_at"),
        Index(None, "run_id", "series_id"),
        Index(None, "revision_id", "series_id"),
    )
    id: Mapped[int] = mapped_column(_BIG_ID, primary_key=True)
    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"))
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"))
    revision_id: Mapped[int | None] = mapped_column(ForeignKey("revisions.id"))
    environment_id: Mapped[int | None] = mapped_column(ForeignKey("environments.id"))
    in_history: Mapped[bool] = mapped_column(default=True)
    measured_at: Mapped[datetime]
    status: Mapped[str]
    reason: Mapped[str | None]
    value: Mapped[float | None]
    spread: Mapped[float | None]
    round_values: Mapped[list[Any] | None]  # One for each process; they outlive the samples.
    warned_rounds: Mapped[int] = mapped_column("doubtful_rounds", key="warned_rounds", default=0)
    warning: Mapped[str | None] = mapped_column("doubt", key="warning")
    threads: Mapped[int | None]
    bytes_per_s: Mapped[float | None]
    elements_per_s: Mapped[float | None]
    flop_per_s: Mapped[float | None]
    op_per_s: Mapped[float | None]
    counters: Mapped[Json | None]
    dirty: Mapped[bool] = mapped_column(server_default=false())  # It is not its revision's code.
    least: Mapped[float | None]  # These two are as in Entry, and only an import has them.
    rounds: Mapped[int | None]
    interval_ratio: Mapped[float | None]  # From its value to either end of its interval.
    clock_hz: Mapped[float | None]
    estimated_cycles: Mapped[float | None]
    round_cycles: Mapped[list[Any] | None]


RATE_COLUMNS = {
    "flop/s": "flop_per_s",
    "op/s": "op_per_s",
    "elements/s": "elements_per_s",
    "bytes/s": "bytes_per_s",
}


class Samples(Base):
    __tablename__ = "samples"
    result_id: Mapped[int] = mapped_column(_BIG_ID, ForeignKey("results.id"), primary_key=True)
    round: Mapped[int] = mapped_column(primary_key=True)
    values: Mapped[list[Any]] = mapped_column("sample_values")


class Attachment(Base):
    __tablename__ = "attachments"
    result_id: Mapped[int] = mapped_column(_BIG_ID, ForeignKey("results.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Alert(Base):
    """Changes with one cause. It lies after `since`, and at or before `until`, on its axis."""

    __tablename__ = "alerts"
    __table_args__ = (Index(None, "project_id", "kind", "until"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"))
    kind: Mapped[str]
    axis: Mapped[str]
    since: Mapped[float]
    until: Mapped[float]
    decision: Mapped[str | None]
    notes: Mapped[list[Any]] = mapped_column(default=list)
    created_at: Mapped[datetime]
    notified_at: Mapped[datetime | None]


class Change(Base):
    __tablename__ = "changes"
    id: Mapped[int] = mapped_column(primary_key=True)
    alert_id: Mapped[int] = mapped_column(ForeignKey("alerts.id"), index=True)
    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"), index=True)
    kind: Mapped[str]
    # The first result after it; and the last that is surely before, and the first surely after.
    result_id: Mapped[int] = mapped_column(_BIG_ID, ForeignKey("results.id"))
    before_id: Mapped[int] = mapped_column(_BIG_ID, ForeignKey("results.id"))
    after_id: Mapped[int] = mapped_column(_BIG_ID, ForeignKey("results.id"))
    since: Mapped[float]
    until: Mapped[float]
    size: Mapped[float | None]
    drift: Mapped[bool]
    undone: Mapped[bool]
    withdrawn: Mapped[bool]  # No longer found; kept, so that a decision holds if it comes back.
    paired: Mapped[bool] = mapped_column(server_default=false())  # Pairs have shown it.
    in_cycles: Mapped[bool] = mapped_column(server_default=false())


class Investigation(Base):
    __tablename__ = "investigations"
    alert_id: Mapped[int] = mapped_column(ForeignKey("alerts.id"), primary_key=True)
    findings: Mapped[Json]
    announced: Mapped[bool] = mapped_column(default=True)  # The webhook has no news to be told.


class Token(Base):
    __tablename__ = "tokens"
    hash: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    scope: Mapped[str]
    projects: Mapped[list[Any]]
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]


class Submitter(Base):
    """Who queued a run, if that was with a token or a login."""

    __tablename__ = "submitters"
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    actor: Mapped[str] = mapped_column(index=True)


class Action(Base):
    """An entry of the audit log. The last three columns answer a request that comes again."""

    __tablename__ = "actions"
    __table_args__ = (UniqueConstraint("actor", "request_key"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[datetime]
    actor: Mapped[str]
    summary: Mapped[str]
    request_key: Mapped[str | None]
    request_hash: Mapped[str | None]
    answer: Mapped[str | None]


class Schedule(Base):
    __tablename__ = "schedules"
    name: Mapped[str] = mapped_column(primary_key=True)
    cron: Mapped[str]
    timezone: Mapped[str]
    request: Mapped[Json]
    next_at: Mapped[datetime | None]


class Lease(Base):
    __tablename__ = "leases"
    name: Mapped[str] = mapped_column(primary_key=True)
    holder: Mapped[str]
    expires_at: Mapped[datetime]
    details: Mapped[Json | None]  # The fleet's says how to join it.
