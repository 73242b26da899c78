"""CSV, for spreadsheets. A nested field becomes columns such as `rates.bytes/s`."""

import csv
import json
from collections.abc import Mapping
from datetime import datetime
from typing import TextIO

from benchfleet.orchestrator.reports.sheet import Row, Sheet

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write(sheet: Sheet, stream: TextIO) -> None:
    rows = [flatten(row) for row in sheet.rows]
    if names := list(dict.fromkeys(name for row in rows for name in row)):
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


def flatten(row: Row, prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in row.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list | tuple):
        value = " ".join(it if isinstance(it, str) else json.dumps(it) for it in value)
    # The apostrophe is how a spreadsheet is told that this is text, not a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
