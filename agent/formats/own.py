"""What `benchfleet run` and `benchfleet results` print. CSV comes here from table.py."""

import math
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import (
    LEAST,
    Entry,
    Items,
    KnownCpu,
    KnownDevice,
    Moment,
    Origin,
)
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import TIME
from benchfleet.agent.names import check_name

_YEAR_9000 = 221_845_392_000  # In Unix time.
_WIDEST_MARGIN = 50  # No interval that benchfleet prints is wider.


class Row(BaseModel):
    case: str
    value: FiniteFloat | None
    unit: str
    metric: str | None = None
    metric_source: Literal["Valgrind", "hardware", "counter"] | None = None
    better: Literal["lower", "higher", "unknown"] | None = None
    status: Status = Status.OK
    reason: str | None = None
    doubt: str | None = None
    suite: str | None = None
    params: dict[str, str | int] = {}
    rates: dict[str, FiniteFloat] = {}
    counters: dict[str, FiniteFloat] | None = None
    spread: FiniteFloat | None = None
    threads: Annotated[int, Field(ge=1, lt=1 << 31)] | None = None
    project: str | None = None
    node: str | None = None
    measured_at: Moment | None = None
    revision: str | None = None
    position: Annotated[int, Field(ge=0, lt=_YEAR_9000)] | None = None
    cpu: str | None = None
    cpu_name: str | None = None
    arch: str | None = None
    features: Items[str] = []
    device: str | None = None
    device_key: str | None = None
    in_history: bool = True
    dirty: bool = False
    toolchain: dict[str, str] = {}
    statistic: Annotated[str, Field(pattern=r"^[\w -]{1,40}$")] | None = None
    rounds: Annotated[int, Field(ge=0, lt=1 << 31)] | None = None
    low: FiniteFloat | None = None
    high: FiniteFloat | None = None
    clock_hz: Annotated[float, Field(ge=1e3, le=1e12)] | None = None
    estimated_cycles: Annotated[float, Field(gt=0, le=1e40)] | None = None

    @property
    def margin(self) -> float | None:
        """The log ratio from the middle of the interval to either end."""
        if self.low and self.high and 0 < self.low < self.high:
            return min((math.log(self.high) - math.log(self.low)) / 2, _WIDEST_MARGIN)
        return None


def recognises(document: Any) -> bool:
    return isinstance(document, list)


def read(document: Any, spelling: Spelling) -> list[Entry]:
    return [entry_of(row) for row in TypeAdapter(Items[Row]).validate_python(document)]


def entry_of(row: Row) -> Entry:
    if row.status == Status.OK and row.value is None:
        raise BadInput(f'case "{row.case}" is ok, but has no value')
    for text in (*row.toolchain, *row.toolchain.values()):
        check_name(text, "a name of the toolchain")
    arch, features = row.arch or "unknown", tuple(row.features)
    cpu = KnownCpu(row.cpu, arch, row.cpu_name or row.cpu, features) if row.cpu else None
    origin = Origin(
        row.project,
        row.node,
        row.measured_at,
        row.revision,
        committed=datetime.fromtimestamp(row.position, UTC) if row.position else None,
        dirty=row.dirty,
        may_feed_history=row.in_history,
        environment=row.toolchain or None,
        cpu=cpu,
        device=KnownDevice(row.device, row.device_key) if row.device else None,
    )
    name = f"{row.metric}, {row.metric_source}" if row.metric_source else row.metric
    metric, scale = metric_for(row.unit, row.better or "", name)
    value = row.value * scale if row.value is not None and row.status == Status.OK else None
    same = {"status", "reason", "suite", "params", "rates", "counters", "spread", "threads"}
    entry = Entry(
        row.case, origin, value, metric, warning=row.doubt, **row.model_dump(include=same)
    )
    entry.rounds, entry.margin, entry.statistic = row.rounds or None, row.margin, row.statistic
    if value and value > 0 and metric == TIME:
        entry.cycles = row.estimated_cycles or (row.clock_hz and row.clock_hz * value)
    # Version 0.2.0 printed no statistic, and had rounds only for what it measured itself.
    if row.rounds and metric == TIME and "dirty" not in row.model_fields_set:
        entry.statistic = entry.statistic or LEAST
    return entry
