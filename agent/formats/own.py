"""What `benchfleet run` and `benchfleet results` print with `--format json`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, KnownCpu, Moment, Origin
from benchfleet.agent.measure.messages import Status


class _Row(BaseModel):
    case: str
    value: FiniteFloat | None
    unit: str
    better: Literal["lower", "higher"] = "lower"
    status: Status = Status.OK
    reason: str | None = None
    suite: str | None = None
    params: dict[str, str | int] = {}
    rates: dict[str, FiniteFloat] = {}
    spread: FiniteFloat | None = None
    threads: Annotated[int, Field(ge=1, lt=1 << 31)] | None = None
    project: str | None = None
    node: str | None = None
    measured_at: Moment | None = None
    revision: str | None = None
    cpu: str | None = None
    cpu_name: str | None = None
    arch: str | None = None
    features: tuple[str, ...] = ()
    in_history: bool = True


def recognises(document: Any) -> bool:
    return isinstance(document, list)


def read(document: Any) -> list[Entry]:
    return [_entry(row) for row in TypeAdapter(list[_Row]).validate_python(document)]


def _entry(row: _Row) -> Entry:
    if row.status == Status.OK and row.value is None:
        raise BadInput(f'case "{row.case}" is ok, but has no value')
    cpu = (
        KnownCpu(row.cpu, row.arch or "unknown", row.cpu_name or row.cpu, row.features)
        if row.cpu
        else None
    )
    origin = Origin(
        row.project, row.node, row.measured_at, row.revision, dirty=not row.in_history, cpu=cpu
    )
    same = ("unit", "better", "status", "reason", "suite", "params", "rates", "spread", "threads")
    value = row.value if row.status == Status.OK else None
    return Entry(row.case, origin, value, **{name: getattr(row, name) for name in same})
