"""CSV, for spreadsheets. A nested field becomes columns such as `rates.bytes/s`."""

import csv
import json
from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from typing import Any, TextIO

from benchfleet.agent.formats.table import NEEDS_APOSTROPHE
from benchfleet.orchestrator.reports.table import Table


def write(table: Table[Any], stream: TextIO) -> None:
    rows = [flatten(row) for row in table.records()]
    if names := list(dict.fromkeys(name for row in rows for name in row)):
        # The writer quotes a cell that has a part of its line ending, so that needs both.
        writer = csv.writer(_LineFeeds(stream), lineterminator="\r\n")
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


class _LineFeeds:
    """Ends each row, which the writer gives whole, with a line feed alone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, row: str) -> None:
        self._stream.write(row.removesuffix("\r\n") + "\n")


def flatten(row: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in row.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = _plain(value)
    return flat


def _plain(value: object) -> object:
    if isinstance(value, Enum):
        return value.value
    return list(value) if isinstance(value, tuple) else value


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list):
        value = " ".join(part if isinstance(part, str) else json.dumps(part) for part in value)
    return f"'{value}" if isinstance(value, str) and NEEDS_APOSTROPHE.match(value) else value
