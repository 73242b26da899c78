"""hyperfine's JSON. A case is named by its command, and its value is the median wall time."""

from collections import Counter
from typing import Any

from pydantic import BaseModel, FiniteFloat

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Duration, Entry, Items, Moment, Origin, facts
from benchfleet.agent.formats.records import Record, with_namesakes_apart
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import measure_named, seconds_in
from benchfleet.agent.measure.messages import Status

_WALL_TIME = "time_wall_clock"


class _Command(BaseModel):
    """A result as hyperfine 1 writes it."""

    command: str
    median: Duration
    times: Items[Duration] = []
    exit_codes: Items[int | None] = []
    parameters: dict[str, Any] = {}


class _File1(BaseModel):
    results: Items[_Command]


class _Time(BaseModel):
    value: Duration
    unit: str = "second"


class _Measurement(BaseModel):
    time_wall_clock: _Time
    exit_code: int | None = 0


class _Summary(BaseModel):
    median: FiniteFloat
    unit: str | None = None


class _Result(BaseModel):
    command: str
    name: str | None = None  # From --command-name. Version 1 has it in place of the command.
    measurements: Items[_Measurement] = []
    summary: dict[str, _Summary | None]
    parameters: dict[str, Any] = {}


class _Platform(BaseModel):
    os: str | None = None


class _Metadata(BaseModel):
    start_time: Moment | None = None
    platform: _Platform = _Platform()


class _File2(BaseModel):
    metadata: _Metadata = _Metadata()
    primary_metric: str = _WALL_TIME
    results: Items[_Result]


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "results" in document


def read(document: Any, spelling: Spelling) -> list[Record]:
    if (version := document.get("schema_version", 1)) == 1:
        commands = _File1.model_validate(document).results
        return with_namesakes_apart(map(Record.of, _times(commands, Origin())))
    if version != 2:
        raise BadInput(f"its schema_version is {version}, and benchfleet reads hyperfine's 1 and 2")
    file = _File2.model_validate(document)
    origin = Origin(time=file.metadata.start_time, environment=facts(os=file.metadata.platform.os))
    times = _times(list(map(_as_version_1, file.results)), origin)
    return with_namesakes_apart(
        _with_other_metrics(time, result, file.primary_metric)
        for time, result in zip(times, file.results, strict=True)
    )


def _as_version_1(result: _Result) -> _Command:
    if not (wall := result.summary.get(_WALL_TIME)):
        raise BadInput(f'the summary of "{result.command}" has no {_WALL_TIME}')
    times = (run.time_wall_clock for run in result.measurements)
    return _Command(
        command=result.name or result.command,
        median=_seconds(wall.median, wall.unit or "second"),
        times=[_seconds(time.value, time.unit) for time in times],
        exit_codes=[run.exit_code for run in result.measurements],
        parameters={
            name: value.get("value") if isinstance(value, dict) else value
            for name, value in result.parameters.items()
        },
    )


def _seconds(value: float, unit: str) -> float:
    if not (scale := seconds_in(unit)):
        raise BadInput(f'"{unit}" is not a unit of time')
    return value * scale


def _with_other_metrics(time: Entry, result: _Result, primary: str) -> Record:
    """The other figures are counters. The one that hyperfine compared by is a metric too."""
    if time.status != Status.OK:
        return Record.of(time)
    summaries = {name: each for name, each in result.summary.items() if each and name != _WALL_TIME}
    time.counters = {name: summary.median for name, summary in summaries.items()}
    if not (chosen := summaries.get(primary)):
        return Record.of(time)
    metric, scale = measure_named(primary, chosen.unit or "1", "lower")
    return Record.of(time, Entry(time.case, time.origin, chosen.median * scale, metric))


def _times(commands: list[_Command], origin: Origin) -> list[Entry]:
    counts = Counter(command.command for command in commands)
    return [
        _time(
            _with_parameters(command) if counts[command.command] > 1 else command.command,
            command,
            origin,
        )
        for command in commands
    ]


def _with_parameters(command: _Command) -> str:
    """Return a name that shows the parameters, which may have been used only in --prepare."""
    settings = (f"{name}={value}" for name, value in sorted(command.parameters.items()))
    return "/".join([command.command, *settings])


def _time(name: str, command: _Command, origin: Origin) -> Entry:
    if failures := [code for code in command.exit_codes if code != 0]:
        ending = "was killed" if failures[0] is None else f"exited with status {failures[0]}"
        return Entry(name, origin, status=Status.FAILED, reason=f"the command {ending}")
    least = min(command.times, default=None)
    return Entry(
        name, origin, command.median, samples=command.times, statistic="median", least=least
    )
