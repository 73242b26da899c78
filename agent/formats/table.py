"""CSV with the columns case, value and unit; and if wanted time, revision, node and better."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TextIO

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, Origin
from benchfleet.agent.formats.spelling import Dates, Numbers
from benchfleet.agent.formats.units import is_rate, seconds_in
from benchfleet.agent.measure.messages import Status

REQUIRED = ("case", "value", "unit")
_OPTIONAL = ("time", "revision", "node", "better", "branch", "project", "status")
_SYNONYMS = {"date": "time", "timestamp": "time", "measured_at": "time", "commit": "revision"}
_TITLE_LINES = 50  # That may stand above the header.
_GUARDED = re.compile(r"^'(?=[-=+@])")  # How a spreadsheet is told that a cell is text.


@dataclass(frozen=True)
class Spelling:
    """For a file that does not show it."""

    decimal: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", newline="")


def find_header(path: Path) -> Header | None:
    nearest: set[str] = set()
    with open_text(path) as file:
        for number, line in enumerate(islice(file, _TITLE_LINES), 1):
            for separator in ",;\t|":
                names = [it.strip().strip('"').strip().lower() for it in line.split(separator)]
                if set(REQUIRED) <= set(names):
                    return Header(number, separator, _canonical(names))
                nearest = max(nearest, set(REQUIRED) & set(names), key=len)
    if len(nearest) == len(REQUIRED) - 1:
        raise BadInput(f'its header has no column "{(set(REQUIRED) - nearest).pop()}"')
    return None


def _canonical(names: list[str]) -> list[str]:
    renamed = [it if _SYNONYMS.get(it) in names else _SYNONYMS.get(it, it) for it in names]
    for name in (*REQUIRED, *_OPTIONAL):
        if renamed.count(name) > 1:
            raise BadInput(f'its header has the column "{name}" twice')
    return renamed


def read(path: Path, header: Header, spelling: Spelling) -> Iterator[Entry]:
    """Reads the file twice, and holds neither reading in memory."""
    numbers, dates = Numbers(spelling.decimal, header.separator), Dates(spelling.day_first)
    for _, row in _rows(path, header):
        numbers.look(row.get("value", ""))
        dates.look(row.get("time", ""))
    for line, row in _rows(path, header):
        try:
            yield _entry(row, numbers, dates)
        except BadInput as error:
            raise BadInput(f"line {line}: {error}") from None


def _rows(path: Path, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's cells that are not empty, with its line number."""
    width = max(at for at, name in enumerate(header.names, 1) if name)
    with open_text(path) as file:
        lines = islice(file, header.line, None)
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
        try:
            for cells in reader:
                line = header.line + reader.line_num
                if any(map(str.strip, cells[width:])):
                    raise BadInput(
                        f"line {line} has more cells than the header: quote those with a "
                        f"{header.separator!r}"
                    )
                row = {
                    name: text
                    for name, cell in zip(header.names, cells, strict=False)
                    if (text := cell.strip())
                }
                if (
                    row and row.get("value", "").lower() != "value"
                ):  # Files get joined, headers and all.
                    yield line, row
        except csv.Error as error:
            raise BadInput(f"line {header.line + reader.line_num}: {error}") from None


def _entry(row: dict[str, str], numbers: Numbers, dates: Dates) -> Entry:
    if (status := row.get("status", "ok").lower()) not in _STATUSES:
        raise BadInput(f'the status "{status}" is none of {", ".join(Status)}')
    for name in REQUIRED:
        if name not in row and (name != "value" or status == Status.OK):
            raise BadInput(f"the {name} is missing")
    unit, scale, better = _unit(row["unit"], row.get("better", ""))
    case, project, node, revision, branch = (
        _GUARDED.sub("", text) if (text := row.get(name, "")).startswith("'") else text
        for name in ("case", "project", "node", "revision", "branch")
    )
    time = dates.read(row["time"]) if "time" in row else None
    origin = Origin(project or None, node or None, time, revision or None, branch or None)
    value = numbers.read(row["value"]) * scale if status == Status.OK else None
    if value and value < 0 and unit == "s":
        raise BadInput(f"the value {row['value']} is negative, and a time cannot be")
    return Entry(case, origin, value, unit, better, _STATUSES[status])


_STATUSES = {status.value: status for status in Status}


@lru_cache(maxsize=256)
def _unit(unit: str, better: str) -> tuple[str, float, str]:
    direction = better.lower().removesuffix(" is better") or (
        "higher" if is_rate(unit) else "lower"
    )
    if direction not in ("lower", "higher"):
        raise BadInput(f'better is "{better}": use lower or higher')
    scale = seconds_in(unit)
    return "s" if scale else unit, scale or 1, direction
