"""What a command or a page has to show, before it is given a format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from importlib import import_module
from operator import attrgetter
from typing import Any, Generic, Self, TextIO, TypeVar

from benchfleet.orchestrator.model.explanations import Explanation
from benchfleet.orchestrator.model.public import to_data
from benchfleet.orchestrator.model.wording import printable, quantity

Row = TypeVar("Row")


class Format(StrEnum):
    """Each is a module of this package, with a function `write(table, stream)`."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


@dataclass(frozen=True)
class Column(Generic[Row]):
    """A column for people. One that is empty in every row is left out."""

    title: str
    text: Callable[[Row], object]
    right: bool = False
    wraps: bool = False
    link: Callable[[Row], str | None] | None = None  # These two show only in HTML.
    tint: Callable[[Row], str | None] | None = None
    # What a spreadsheet gets in place of the text: an unrounded number, or a mapping that becomes
    # several columns, such as {"value": 1.25e-6, "unit": "s"}.
    data: Callable[[Row], object] | None = None


@dataclass(frozen=True)
class Table(Generic[Row]):
    rows: Sequence[Row]
    columns: Sequence[Column[Row]]
    # A row's fields for programs, unrounded: the public ones of a type, or what a function gives.
    public: type | Callable[[Row], dict[str, Any]] | None = None
    notes: Sequence[str] = ()  # Lines under the table.
    title: str | None = None
    document: object = None  # The JSON, where that is not the list of rows.
    routine: int = 0  # So many of the last rows hold no news. A page folds them away,
    routine_title: str = ""  # under these words.
    brief: bool = False  # It is for a pull request, so a long table may be cut short.
    outputs: Sequence[tuple[str, str]] = ()  # What programs printed, each under a heading.
    link: str | None = None  # To the same in the dashboard.
    explanations: Sequence[Explanation] = ()  # HTML draws their flame graphs.
    about: Sequence[str] = ()  # What was measured, and when. Only a whole HTML file shows it.

    def cells(self) -> tuple[list[Column[Row]], list[list[str]]]:
        """Return the columns that have any text, and each row's text in them."""
        texts = [[printable(column.text(row)) for column in self.columns] for row in self.rows]
        used = [index for index in range(len(self.columns)) if any(line[index] for line in texts)]
        return [self.columns[i] for i in used], [[line[i] for i in used] for line in texts]

    def parts(self) -> tuple[Self, Self]:
        """Return the table of the rows that hold news, and that of the routine ones."""
        news = len(self.rows) - self.routine
        whole = replace(self, routine=0)
        return replace(whole, rows=self.rows[:news]), replace(whole, rows=self.rows[news:])

    def records(self) -> list[dict[str, Any]]:
        """Return the rows for programs: their public fields, or else their columns' data."""
        if isinstance(self.public, type):
            return [to_data(row, self.public) for row in self.rows]
        if self.public:
            return list(map(self.public, self.rows))
        readers = {column.title: column.data or column.text for column in self.columns}
        return [{title: read(row) for title, read in readers.items()} for row in self.rows]

    def linked(self, title: str, link: Callable[[Row], str | None]) -> Self:
        """Return the table with links in the column of that title."""
        columns = [
            replace(column, link=link) if column.title == title else column
            for column in self.columns
        ]
        return replace(self, columns=columns)


def field(name: str, title: str | None = None, **style: Any) -> Column[Any]:
    """Return a column that shows an attribute as it is."""
    return Column(name if title is None else title, attrgetter(name), **style)


def quantity_column(title: str, read: Callable[[Row], tuple[float | None, str]]) -> Column[Row]:
    """Return a column of values with units, which a spreadsheet gets as a number and a unit."""

    def data(row: Row) -> dict[str, object]:
        value, unit = read(row)
        return {"value": value, "unit": unit}

    return Column(title, lambda row: quantity(*read(row)), right=True, data=data)


def write(table: Table[Any], style: str, stream: TextIO) -> None:
    module = "terminal" if style == Format.TABLE else style
    import_module(f"{__package__}.{module}").write(table, stream)
