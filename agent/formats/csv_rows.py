"""Splits a CSV file into rows of named cells. The columns case, value and unit make a header."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from benchfleet.agent.errors import BadInput

REQUIRED = ("case", "value", "unit")
OPTIONAL = ("time", "revision", "node", "better", "branch", "project", "status", "dirty")
_SYNONYMS = {"date": "time", "timestamp": "time", "measured_at": "time", "commit": "revision"}
_SEPARATORS = ",;\t|"
_END = "\ue000"  # A line after the last. Only a quote that is left open takes it into a cell.
_TITLE_LINES = 50  # How far down the header is looked for, since a title may come first.
_HEADER_LENGTH = 100_000  # Characters read of each such line; `csv` refuses a cell over 131,072.
_NUMBER = re.compile(r"[\s\"]*[-+−]?[0-9.][0-9.,eE+\s'’-]*[\s\"]*")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]

    @property
    def written_by_benchfleet(self) -> bool:
        return "cpu_name" in self.names and "in_history" in self.names

    @cached_property
    def width(self) -> int:
        return max(column for column, name in enumerate(self.names, 1) if name)


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", newline="")


def find_header(path: Path) -> Header | None:
    nearest: set[str] = set()
    with open_text(path) as file:
        for number, line in enumerate(islice(file, _TITLE_LINES), 1):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line[:_HEADER_LENGTH]], delimiter=separator), [])
                if names := _column_names(cells):
                    return Header(number, separator, names)
                nearest = max(nearest, set(REQUIRED) & set(map(_column_name, cells)), key=len)
    if len(nearest) == len(REQUIRED) - 1:
        raise BadInput(f'its header has no column "{(set(REQUIRED) - nearest).pop()}"')
    return None


def _column_name(cell: str) -> str:
    """Return a cell as a column's name. In `counters.Hits`, the counter keeps its spelling."""
    group, dot, rest = cell.strip("\ufeff").strip().strip('"').strip().partition(".")
    group = re.sub(r"[ -]", "_", group.lower())
    return group + dot + (rest if group == "counters" else rest.lower())


def _column_names(cells: Sequence[str]) -> list[str] | None:
    """Return the columns' usual names, if these cells are a header."""
    names = [_column_name(cell) for cell in cells]
    if not set(REQUIRED) <= set(names):
        return None
    synonyms = {name: usual for name, usual in _SYNONYMS.items() if usual not in names}
    renamed = [synonyms.get(name, name) for name in names]
    for name in (*REQUIRED, *OPTIONAL):
        if renamed.count(name) > 1:
            raise BadInput(f'its header has the column "{name}" twice')
    return renamed


def rows(path: Path, header: Header) -> Iterator[tuple[int, Header, dict[str, str]]]:
    """Yield each row's first line number, the header above it, and its cells that are not empty.

    Files get joined, headers and all, so a later header replaces the first.
    """
    skipped, next_line = header.line, header.line + 1
    with open_text(path) as file:
        lines = chain(islice(file, skipped, None), ["\n", _END])
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
        try:
            for cells in reader:
                line, next_line = next_line, skipped + reader.line_num + 1
                if cells == [_END]:
                    return
                if next_line > line + 1:
                    _check_quotes(cells, header, line)
                if "value" in "".join(cells).lower() and (new := _header(cells, header, line)):
                    header = new
                    continue
                if any(map(str.strip, cells[header.width :])):
                    advice = f"quote those with a {header.separator!r}"
                    raise BadInput(f"line {line} has more cells than the header: {advice}")
                # Spaces that belong to a name are behind an apostrophe.
                own = header.written_by_benchfleet
                texts = (cell if own and cell[:1] == "'" else cell.strip() for cell in cells)
                named = zip(header.names, texts, strict=False)
                if row := {name: text for name, text in named if text}:
                    yield line, header, row
        except csv.Error as error:
            raise BadInput(f"line {next_line}: {error}; is a quote left open?") from None


def _header(cells: Sequence[str], current: Header, line: int) -> Header | None:
    if names := _column_names(cells):
        return Header(line, current.separator, names)
    if any(_column_names(cells[0].split(separator)) for separator in _SEPARATORS):
        raise BadInput(f"line {line} is a header with another separator: split the file there")
    return None


def _check_quotes(cells: Sequence[str], header: Header, line: int) -> None:
    """Refuse a quoted cell that runs over lines which look like rows of their own."""
    last_needed = max(map(header.names.index, REQUIRED))
    for cell in cells:
        for inner in cell.splitlines()[1:]:
            parts = inner.split(header.separator)
            if inner == _END or (len(parts) > last_needed and any(map(_NUMBER.fullmatch, parts))):
                raise BadInput(f"line {line} opens a quote that takes in all below it: close it")
