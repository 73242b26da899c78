"""The JSON of checkasm, which dav1d and FFmpeg use. A case is FUNCTION/VERSION, as `sad/avx2`.

Its figures are the modes that checkasm prints, less the cost of an empty call.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.cpus import named_cpu
from benchfleet.agent.formats.entry import Duration, Entry, Items, Origin
from benchfleet.agent.formats.records import Record
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import seconds_in
from benchfleet.agent.measure.messages import Status


class _Estimate(BaseModel):
    unit: str
    mode: Duration


class _Version(BaseModel):
    time: _Estimate = Field(alias="adjustedTime")
    timer: _Estimate = Field(alias="adjustedCycles")  # In cycles, ticks or ns, by the machine.


class _Function(BaseModel):
    test: str | None = Field(None, alias="testName")
    versions: dict[str, _Version]


class _File(BaseModel):
    failed: int = Field(0, alias="numFailed")
    cpu: Items[str] = Field([], alias="cpuInfo")  # Its name, and any lengths of its vectors.
    functions: dict[str, _Function]


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "checkasmVersion" in document


def read(document: Any, spelling: Spelling) -> Iterator[Record]:
    file = _File.model_validate(document)
    origin = Origin(cpu=named_cpu(", ".join(file.cpu)))
    if file.failed:
        reason = f"{file.failed} of its checks failed"
        yield Record.of(Entry("checkasm", origin, status=Status.WRONG, reason=reason))
    for name, function in file.functions.items():
        entries = [
            _entry(f"{name}/{suffix}", version, origin, function.test)
            for suffix, version in function.versions.items()
        ]
        yield Record(f'"{name[:100]}"', entries, "it has no version", name)


def _entry(case: str, version: _Version, origin: Origin, test: str | None) -> Entry:
    if not (scale := seconds_in(version.time.unit)):
        raise BadInput(f'the time of "{case}" is in "{version.time.unit}"')
    timer = version.timer
    counters = None if seconds_in(timer.unit) else {f"{timer.unit}s": timer.mode}
    return Entry(case, origin, version.time.mode * scale, counters=counters, suite=test)
