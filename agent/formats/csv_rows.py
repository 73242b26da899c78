"""Splits a CSV file into rows of named cells. A header is a line with a format's own columns."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.text import lines_of

# What produced a result. These have the names of the facts in its environment.
TOOLS = ("python", "jdk", "cc", "c++", "rustc", "go", "os", "program", "compiler")
_WHERE = ("time", "revision", "node", "branch", "project", "device", "cpu_model", "arch", "dirty")
OPTIONAL = (*_WHERE, "better", "status", "reason", *TOOLS)
PARAMETER = "param:"  # It begins the name of a column of JMH's.
# Each of these stands in for its column, if the header has neither that nor an earlier one.
_SYNONYMS = {
    "time": ("date", "timestamp", "measured_at", "datetime"),
    "revision": (
        "commit",
        "commit_hash",
        "commit_id",
        "commit_sha",
        "git_commit",
        "git_sha",
        "sha",
    ),
    "node": ("host", "hostname", "host_name", "machine"),
    "cpu_model": ("cpu_name", "processor", "cpu"),
    "arch": ("architecture",),
    "python": ("python_version",),
    "jdk": ("jdk_version", "java", "java_version"),
    "go": ("go_version",),
    "os": ("platform",),
}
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
    required: tuple[str, ...]  # The columns by which it was known.

    @cached_property
    def written_by_benchfleet(self) -> bool:
        return _is_benchfleets(self.names)

    @cached_property
    def width(self) -> int:
        return max(column for column, name in enumerate(self.names, 1) if name)


def find_header(path: Path, usual: tuple[str, ...], *others: tuple[str, ...]) -> Header | None:
    """Return the first line that has the usual columns, or those of another format."""
    nearest: set[str] = set()
    for number, line in enumerate(islice(lines_of(path), _TITLE_LINES), 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:_HEADER_LENGTH]], delimiter=separator), [])
            for required in (usual, *others):
                if names := _column_names(cells, required):
                    return Header(number, separator, names, required)
            nearest = max(nearest, set(usual) & set(map(_column_name, cells)), key=len)
    if len(nearest) == len(usual) - 1:
        raise BadInput(f'its header has no column "{(set(usual) - nearest).pop()}"')
    return None


def _column_name(cell: str) -> str:
    """Return a cell as a column's name. A counter or a parameter keeps its spelling."""
    cell = cell.strip("\ufeff").strip().strip('"').strip()
    if cell.lower().startswith(PARAMETER):
        return PARAMETER + cell[len(PARAMETER) :].strip()
    group, dot, rest = cell.partition(".")
    group = re.sub(r"[ -]", "_", group.lower())
    return group + dot + (rest if group == "counters" else rest.lower())


def _column_names(cells: Sequence[str], required: Sequence[str]) -> list[str] | None:
    """Return the columns' usual names, if these cells are a header."""
    names = [_column_name(cell) for cell in cells]
    if not set(required) <= set(names):
        return None
    for usual, synonyms in _SYNONYMS.items():
        present = next((name for name in (usual, *synonyms) if name in names), usual)
        if usual != "cpu_model" or not _is_benchfleets(names):
            names = [usual if name == present else name for name in names]
    for name in (*required, *OPTIONAL):
        if names.count(name) > 1:
            raise BadInput(f'its header has the column "{name}" twice')
    return names


def _is_benchfleets(names: Sequence[str]) -> bool:
    return "cpu_name" in names and "in_history" in names


def rows(path: Path, header: Header) -> Iterator[tuple[int, Header, dict[str, str]]]:
    """Yield each row's first line number, the header above it, and its cells that are not empty.

    Files get joined, headers and all, so a later header replaces the first.
    """
    skipped, next_line = header.line, header.line + 1
    with closing(lines_of(path)) as file:
        lines = chain(islice(file, skipped, None), ["\n", _END])
        reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
        try:
            for cells in reader:
                line, next_line = next_line, skipped + reader.line_num + 1
                if cells == [_END]:
                    return
                if next_line > line + 1:
                    _check_quotes(cells, header, line)
                if "unit" in "".join(cells).lower() and (new := _header(cells, header, line)):
                    header = new
                    continue
                if any(map(str.strip, cells[header.width :])):
                    advice = f"quote those with a {header.separator!r}"
                    raise BadInput(f"line {line} has more cells than the header: {advice}")
                # Spaces that belong to a name are behind an apostrophe.
                exact = header.written_by_benchfleet
                texts = (cell if exact and cell[:1] == "'" else cell.strip() for cell in cells)
                named = zip(header.names, texts, strict=False)
                if row := {name: text for name, text in named if text}:
                    yield line, header, row
        except csv.Error as error:
            raise BadInput(f"line {next_line}: {error}; is a quote left open?") from None


def _header(cells: Sequence[str], current: Header, line: int) -> Header | None:
    if names := _column_names(cells, current.required):
        return replace(current, line=line, names=names)
    if any(_column_names(cells[0].split(mark), current.required) for mark in _SEPARATORS):
        raise BadInput(f"line {line} is a header with another separator: split the file there")
    return None


def _check_quotes(cells: Sequence[str], header: Header, line: int) -> None:
    """Refuse a quoted cell that runs over lines which look like rows of their own."""
    last_needed = max(map(header.names.index, header.required))
    for cell in cells:
        for inner in cell.splitlines()[1:]:
            parts = inner.split(header.separator)
            if inner == _END or (len(parts) > last_needed and any(map(_NUMBER.fullmatch, parts))):
                raise BadInput(f"line {line} opens a quote that takes in all below it: close it")
