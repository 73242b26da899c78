"""GitHub-flavoured Markdown."""

import re
from typing import TextIO

from benchfleet.orchestrator.reports.sheet import Sheet, printable


def escape(text: str) -> str:
    """So that it shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|~&$#@!]|:(?=\S))", r"\\\1", printable(text))


def write(sheet: Sheet, stream: TextIO) -> None:
    columns, rows = sheet.cells()
    if sheet.title:
        print(f"**{escape(sheet.title)}**\n", file=stream)
    if columns:
        heads = [
            [escape(it.title) for it in columns],
            ["--:" if it.right else "---" for it in columns],
        ]
        for line in (*heads, *([escape(cell) for cell in row] for row in rows)):
            print("|", " | ".join(line), "|", file=stream)
    for note in sheet.notes:
        print(f"\n{escape(note)}", file=stream)
