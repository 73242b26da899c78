"""The JSON and the CSV that programs read. A field here is promised to every later release."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, AliasPath, BaseModel, ConfigDict, Field

SortedNames = Annotated[list[str], AfterValidator(sorted)]


def _from(*attributes: str) -> Any:
    """Take a field from another attribute of the model's value than the one of its name."""
    return Field(None, validation_alias=AliasPath(*attributes))


class Public(BaseModel):
    model_config = ConfigDict(from_attributes=True, defer_build=True)


class Case(Public):
    case: str
    suite: str
    params: dict[str, Any]


class Limit(Public):
    rate: float
    unit: str
    source: str
    share: float


class Result(Public):
    case: str
    suite: str
    node: str
    cpu: str | None
    revision: str | None
    run: int
    status: str
    reason: str | None
    value: float | None
    unit: str = _from("metric", "unit")
    project: str
    params: dict[str, Any]
    better: str = _from("metric", "better")
    cpu_name: str | None
    arch: str | None
    measured_at: datetime
    spread: float | None
    threads: int | None
    doubt: str | None = _from("warning")
    rates: dict[str, float]
    counters: dict[str, float] | None
    rounds: int
    in_history: bool
    device: str | None
    device_key: str | None
    position: int | None
    limit: Limit | None
    features: SortedNames
    metric: str = _from("metric", "short_name")
    metric_source: str | None = _from("metric", "source")
    low: float | None
    high: float | None
    statistic: str | None
    toolchain: dict[str, str]
    dirty: bool


class Figure(Public):
    node: str
    figure: str = _from("name")
    value: float
    unit: str
    basis: str
    low: float | None
    high: float | None
    case: str | None
    doubt: str | None = _from("warning")


class CaseVerdict(Public):
    case: str
    suite: str
    node: str
    better: str = _from("metric", "better")
    verdict: str
    change: float | None
    low: float | None
    high: float | None
    reason: str | None
    cpu: str | None
    cpu_name: str | None
    unit: str = _from("metric", "unit")
    base: float | None
    head: float | None
    threshold: float | None
    pairs: int | None
    confidence: float | None
    allowed: bool
    basis: str
    edited: bool
    output: str
    metric: str = _from("metric", "short_name")
    metric_source: str | None = _from("metric", "source")
    project: str | None


class SuiteMean(Public):
    suite: str
    change: float | None
    cases: int
    left_out: int
    project: str | None


class LeftOut(Public):
    name: str
    reason: str


class Function(Public):
    name: str
    file: str | None
    line: int | None
    base: float | None
    head: float
    added: float | None
    low: float | None
    high: float | None
    blamed: bool
    changed: bool | None
    changed_caller: str | None


class Explanation(Public):
    case: str
    node: str
    metric: str = _from("metric", "short_name")
    unit: str = _from("metric", "unit")
    base: float | None
    head: float | None
    change: float | None
    low: float | None
    high: float | None
    profiler: str | None
    pairs: int
    problem: str | None
    note: str | None
    run: int | None
    functions: list[Function]


class Comparison(Public):
    verdict: str
    cases: list[CaseVerdict]
    suites: list[SuiteMean]
    differences: list[str]
    run: int | None
    passed: bool
    left_out: list[LeftOut] = _from("left_out_cases")
    problem: str | None
    explanations: list[Explanation]
    reproduce: str | None


class Commit(Public):
    revision: str
    subject: str
    note: str | None


class Culprit(Public):
    revision: str | None
    change: float = _from("step", "change")
    low: float | None = _from("step", "low")
    high: float | None = _from("step", "high")
    case: str = _from("step", "case")
    metric: str = _from("step", "metric", "short_name")
    metric_source: str | None = _from("step", "metric", "source")
    node: str = _from("step", "node")
    cpu: str | None = _from("step", "cpu")
    reason: str | None = _from("step", "reason")
    range: str
    candidates: list[str]
    skipped: dict[str, str]
    whole_change: float = _from("whole", "change")


class Change(Public):
    case: str | None = _from("changed_case")
    node: str
    revision: str | None = _from("first", "revision")
    run: int = _from("first", "run")
    time: datetime = _from("first", "measured_at")
    change: float | None = _from("finite_size")
    kind: str
    drift: bool
    undone: bool
    project: str
    cpu_name: str | None
    alert: int
    metric: str = _from("metric", "short_name")
    metric_source: str | None = _from("metric", "source")


class CpuVerdict(Public):
    cpu_name: str
    verdict: str
    node: str | None
    change: float | None
    run: int | None


class GuiltyCommit(Public):
    revision: str
    author: str
    subject: str
    case: str
    change: float
    low: float | None
    high: float | None
    run: int
    untested: list[str]
    edited: bool
    functions: list[str]
    feature: str | None
    cpus: list[CpuVerdict]


class Investigation(Public):
    outcome: str
    summary: str
    culprits: list[GuiltyCommit]
    restored_by: str | None
    runs: list[int] = _from("run_ids")


class Alert(Public):
    id: int
    state: str
    kind: str
    summary: str
    range: str
    notes: list[dict[str, str]]
    project: str | None = _from("worst", "project")
    time: datetime | None = _from("worst", "first", "measured_at")
    change: float | None = _from("worst", "finite_size")
    good: str | None = _from("ends", "before", "revision")
    bad: str | None = _from("ends", "after", "revision")
    cases: list[str]
    nodes: list[str]
    cause: str | None = _from("cause", "kind")
    evidence: str | None = _from("cause", "evidence")
    metric: str | None = _from("worst", "metric", "short_name")
    metric_source: str | None = _from("worst", "metric", "source")
    investigation: Investigation | None


class AlertWithChanges(Alert):
    changes: list[Change]


class TimelinePoint(Public):
    time: datetime = _from("point", "measured_at")
    node: str = _from("series", "node")
    revision: str | None = _from("point", "revision")
    run: int = _from("point", "run")
    metric: str = _from("series", "metric", "short_name")
    metric_source: str | None = _from("series", "metric", "source")
    value: float = _from("point", "value")
    unit: str = _from("series", "metric", "unit")
    spread: float | None = _from("point", "spread")
    doubt: str | None = _from("point", "warning")
    environment: str | None = _from("environment_change")
    step: float | None = _from("step", "finite_size")
    statistic: str | None = _from("series", "statistic")
    cpu_name: str | None = _from("series", "cpu_name")
    device: str | None = _from("series", "device")


class Speed(Public):
    name: str
    of: str
    scope: str | None
    value: float
    low: float | None
    high: float | None
    basis: str
    base_result: float | None
    result: float | None
    unit: str | None


class Request(Public):
    """Every kind's stored fields. Those that a kind lacks show their defaults."""

    patterns: list[str] = []
    profile: str = "quick"
    threads: list[int | str] = []
    isa: str | None = None
    selector: str = ""
    one_per_cpu: bool = False
    only_nodes: list[str] = []
    case_timeout: float = 180
    offline_wait: float = 600
    file: str | None = None
    project: str = "benchfleet"
    sources: list[dict[str, Any]] = []
    gate: dict[str, Any] | None = None
    checkout: str = ""
    web_address: str | None = None
    repository: str | None = None
    branch: str | None = None
    metrics: list[str] = []


class Job(Public):
    id: int
    run: int
    node: str
    state: str
    reason: str | None
    rounds_done: int
    rounds_total: int | None
    # The rest are a gate's.
    cases_decided: int | None = _from("gate", "decided")
    cases_total: int | None = _from("gate", "cases")
    regressions: int | None = _from("gate", "regressed")
    seconds_left: float | None = None


class JobWithLog(Job):
    log: str


class QueuedRun(Public):
    id: int
    state: str


class Run(QueuedRun):
    kind: str
    reason: str | None
    project: str
    request: Request
    local: bool
    schedule: str | None
    created_at: datetime
    finished_at: datetime | None
    jobs: list[Job]
    what: str
    submitted_by: str | None
    profile_of: int | None  # The gate that this run profiles.
    profiled_by: list[int]  # The runs that profile this gate.


class RunWithLogs(Run):
    jobs: list[JobWithLog]  # type: ignore[assignment]


class Schedule(Public):
    name: str
    cron: str
    timezone: str
    request: Request
    next_at: datetime | None
    paused: bool
    what: str


class Noise(Public):
    jitter: float
    load: float
    steal: float


class Lag(Public):
    suite: str
    slowdown: float
    cases: int
    of_cases: int
    work: str


class Node(Public):
    name: str
    state: str
    cpu: str | None
    cpu_name: str | None
    arch: str | None
    cores: int | None
    os: str | None
    memory_bytes: int | None
    labels: dict[str, str]
    seen_at: datetime | None
    allow_projects: bool
    core_types: str = _from("core_counts")
    features: SortedNames
    gpus: list[str]
    gpu_memory_bytes: int | None
    environment: dict[str, str]
    noise: Noise | None
    job: Job | None
    usable_cores: dict[str, int]
    slower_than_twins: Lag | None
    lags: list[Lag]
    last_run: int | None
    last_run_at: datetime | None


class RankedNode(Node):
    speed: dict[str, float | None]


class CoreType(Public):
    name: str
    count: int | None
    role: str
    caches: dict[str, int]
    l2_sharers: int


class Adapter(Public):
    name: str
    kind: str
    backend: str
    driver: str
    model: str
    limits: dict[str, int]
    memory_bytes: int | None
    uuid: str | None
    key: str


class Machine(Public):
    arch: str
    name: str
    core_types: list[CoreType]
    features: list[str]
    logical_cpus: int | None
    model: str
    microarchitecture: str | None
    flags: list[str]
    key: str
    isa_levels: list[str] = []
    environment: dict[str, str] = {}
    adapters: list[Adapter] = []


class Check(Public):
    check: str
    level: str
    found: str
    advice: str | None


class Imported(Public):
    file: str
    run: int | None
    results: int
    note: str | None
    failed: int


class Pruned(Public):
    what: str
    count: int


class Token(Public):
    name: str
    scope: str
    projects: list[str]
    state: str
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None


class NewToken(Token):
    token: str = _from("secret")


class Action(Public):
    id: int
    time: datetime
    actor: str
    summary: str
