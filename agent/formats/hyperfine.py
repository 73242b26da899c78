"""hyperfine's JSON. A case is named by its command, and its value is the median."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from benchfleet.agent.formats.entry import Duration, Entry, Items, Origin
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import told_apart


class _Command(BaseModel):
    command: str
    median: Duration
    times: Items[Duration] = []
    exit_codes: Items[int | None] = []
    parameters: dict[str, Any] = {}


class _File(BaseModel):
    results: Items[_Command]


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "results" in document


def read(document: Any, spelling: Spelling) -> list[Entry]:
    commands = _File.model_validate(document).results
    counts = Counter(command.command for command in commands)
    names = [
        _with_parameters(command) if counts[command.command] > 1 else command.command
        for command in commands
    ]
    return [_entry(*named) for named in zip(told_apart(names), commands, strict=True)]


def _with_parameters(command: _Command) -> str:
    """Return a name that shows the parameters, which may have been used only in --prepare."""
    settings = (f"{name}={value}" for name, value in sorted(command.parameters.items()))
    return "/".join([command.command, *settings])


def _entry(name: str, command: _Command) -> Entry:
    if failures := [code for code in command.exit_codes if code != 0]:
        ending = "was killed" if failures[0] is None else f"exited with status {failures[0]}"
        return Entry(name, status=Status.FAILED, reason=f"the command {ending}")
    return Entry(name, Origin(), command.median, samples=command.times)
