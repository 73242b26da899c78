"""GitHub-flavoured Markdown."""

import math
import re
from typing import Any, TextIO

from benchfleet.orchestrator.model.wording import printable
from benchfleet.orchestrator.reports.table import Table

_ROOM = 18_000  # Characters for one table. A comment on GitHub takes 65,536.


def escape(text: str) -> str:
    """Return text that shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|~&$#@!]|:(?=\S))", r"\\\1", printable(text))


def write(table: Table[Any], stream: TextIO) -> None:
    if table.title:
        print(f"**{escape(table.title)}**\n", file=stream)
    (news, routine), room = table.parts(), _ROOM if table.brief else math.inf
    _table(news, stream, room)
    for heading, output in table.outputs:
        lines = (f"    {printable(line)}" for line in output.splitlines())
        print(f"\n{escape(heading)}:\n", *lines, sep="\n", file=stream)
    if routine.rows:
        print(f"\n<details><summary>{table.routine_title}</summary>\n", file=stream)
        _table(routine, stream, room)
        print("\n</details>", file=stream)
    for note in table.notes:
        print(f"\n{escape(note)}", file=stream)
    if table.link:
        print(f"\n[In the dashboard](<{table.link}>)", file=stream)


def _table(table: Table[Any], stream: TextIO, room: float) -> None:
    columns, rows = table.cells()
    heads = [[escape(column.title) for column in columns]]
    heads.append(["--:" if column.right else "---" for column in columns])
    for done, line in enumerate([*heads, *(map(escape, row) for row in rows)] if columns else ()):
        if room < 0:
            print(f"\nAnd {len(rows) + len(heads) - done} more.", file=stream)
            return
        room -= stream.write(f"| {' | '.join(line)} |\n")
