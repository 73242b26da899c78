"""What a command has to show, before it is given a format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from importlib import import_module
from typing import Any, TextIO

Row = Mapping[str, Any]


class Format(StrEnum):
    """Each is a module of this package, with a function `write(sheet, stream)`."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


class GateFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    JUNIT = "junit"


@dataclass(frozen=True)
class Column:
    """For people. A column that is empty in every row is left out."""

    title: str
    text: Callable[[Row], object]
    right: bool = False
    wraps: bool = False
    link: Callable[[Row], str | None] | None = None  # These two show only in HTML.
    tint: Callable[[Row], str | None] | None = None


@dataclass(frozen=True)
class Sheet:
    rows: Sequence[Row]  # For programs: all the fields, unrounded.
    columns: Sequence[Column]
    notes: Sequence[str] = ()  # Lines under the table.
    document: Row | None = None  # The JSON, where that is not the list of rows.
    title: str | None = None
    routine: int = 0  # So many of the last rows hold no news, and may be folded away.
    brief: bool = False  # It is for a pull request, so a long table may be cut short.
    outputs: Sequence[tuple[str, str]] = ()  # What programs printed, each under a heading.
    link: str | None = None  # To the same in the dashboard.

    def cells(self) -> tuple[list[Column], list[list[str]]]:
        texts = [[printable(column.text(row)) for column in self.columns] for row in self.rows]
        used = [at for at in range(len(self.columns)) if any(line[at] for line in texts)]
        return [self.columns[at] for at in used], [[line[at] for at in used] for line in texts]


def field(
    name: str, title: str | None = None, *, right: bool = False, wraps: bool = False
) -> Column:
    return Column(name if title is None else title, lambda row: row.get(name), right, wraps)


def printable(value: object) -> str:
    """On one line, and with nothing that a terminal would obey."""
    text = "" if value is None else str(value)
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def printable_lines(text: str) -> str:
    """Return a message with its own lines, and with nothing else that a terminal would obey."""
    return "\n".join(printable(line.expandtabs()) for line in text.split("\n"))


def write(sheet: Sheet, style: Format | GateFormat, stream: TextIO) -> None:
    import_module(f"{__package__}.{style}").write(sheet, stream)
