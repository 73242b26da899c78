"""Aligned columns, for a terminal. Names are never cut short, so that they can be copied."""

import shutil
import textwrap
from typing import Any, TextIO

from rich.cells import cell_len

from benchfleet.orchestrator.model.wording import printable
from benchfleet.orchestrator.reports.table import Table

_LEAST_ROOM = 30  # For a last column to wrap in place; with less, it goes under its row.


def write(table: Table[Any], stream: TextIO) -> None:
    columns, rows = table.cells()
    lines = [[column.title for column in columns], *rows] if rows else []
    widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
    screen = shutil.get_terminal_size().columns if stream.isatty() else None
    if table.title:
        print(printable(table.title), file=stream)
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [
            gap + cell if column.right else cell + gap
            for column, cell, gap in zip(columns, line, gaps, strict=True)
        ]
        text = "  ".join(cells).rstrip()
        if screen and columns[-1].wraps and cell_len(text) > screen:
            last = line[-1] if number else ""  # A heading that does not fit is left out.
            text = _wrapped("  ".join(cells[:-1]) + "  ", last, screen)
        print(f"\x1b[1m{text}\x1b[0m" if screen and number == 0 else text, file=stream)
    for heading, output in table.outputs:
        print(f"\n{printable(heading)}:", file=stream)
        print(*(f"    {printable(line)}" for line in output.splitlines()), sep="\n", file=stream)
    if table.notes:
        print(*([""] if lines else []), *map(printable, table.notes), sep="\n", file=stream)
    if table.link:
        print(printable(table.link), file=stream)


def _wrapped(start: str, last: str, screen: int) -> str:
    if screen - cell_len(start) >= _LEAST_ROOM:
        indent = " " * cell_len(start)
        return start + f"\n{indent}".join(textwrap.wrap(last, screen - len(indent)))
    return "\n    ".join([start.rstrip(), *textwrap.wrap(last, screen - 4)])
