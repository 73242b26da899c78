"""hyperfine's JSON. A case is named by its command, and its value is the median."""

from typing import Any

from pydantic import BaseModel

from benchfleet.agent.formats.entry import Duration, Entry, Origin
from benchfleet.agent.measure.messages import Status


class _Command(BaseModel):
    command: str
    median: Duration
    times: list[Duration] = []
    exit_codes: list[int | None] = []


class _File(BaseModel):
    results: list[_Command]


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "results" in document


def read(document: Any) -> list[Entry]:
    return [_entry(command) for command in _File.model_validate(document).results]


def _entry(one: _Command) -> Entry:
    if failures := [code for code in one.exit_codes if code != 0]:
        ending = "was killed" if failures[0] is None else f"exited with status {failures[0]}"
        return Entry(one.command, Origin(), status=Status.FAILED, reason=f"the command {ending}")
    return Entry(one.command, Origin(), one.median, samples=one.times)
