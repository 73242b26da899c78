"""GitHub-flavoured Markdown."""

import math
import re
from dataclasses import replace
from typing import TextIO

from benchfleet.orchestrator.reports.sheet import Sheet, printable

_ROOM = 18_000  # Characters for one table. A comment on GitHub takes 65,536.


def escape(text: str) -> str:
    """So that it shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|~&$#@!]|:(?=\S))", r"\\\1", printable(text))


def write(sheet: Sheet, stream: TextIO) -> None:
    if sheet.title:
        print(f"**{escape(sheet.title)}**\n", file=stream)
    news = len(sheet.rows) - sheet.routine
    _table(replace(sheet, rows=sheet.rows[:news]), stream, _ROOM if sheet.brief else math.inf)
    if sheet.routine:
        print(f"\n<details><summary>{sheet.routine} unchanged</summary>\n", file=stream)
        _table(replace(sheet, rows=sheet.rows[news:]), stream, _ROOM if sheet.brief else math.inf)
        print("\n</details>", file=stream)
    for heading, output in sheet.outputs:
        lines = (f"    {printable(line)}" for line in output.splitlines())
        print(f"\n{escape(heading)}:\n", *lines, sep="\n", file=stream)
    for note in sheet.notes:
        print(f"\n{escape(note)}", file=stream)
    if sheet.link:
        print(f"\n[In the dashboard](<{sheet.link}>)", file=stream)


def _table(sheet: Sheet, stream: TextIO, room: float) -> None:
    columns, rows = sheet.cells()
    heads = [[escape(it.title) for it in columns], ["--:" if it.right else "---" for it in columns]]
    for done, line in enumerate([*heads, *(map(escape, row) for row in rows)] if columns else ()):
        if room < 0:
            print(f"\nAnd {len(rows) + len(heads) - done} more.", file=stream)
            return
        room -= stream.write(f"| {' | '.join(line)} |\n")
