"""CSV with the columns case, value and unit: a user's own, or one that benchfleet printed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import csv_rows, own
from benchfleet.agent.formats.csv_rows import OPTIONAL, REQUIRED, Header
from benchfleet.agent.formats.entry import Entry, KnownDevice, Origin, Remark, Remarks
from benchfleet.agent.formats.spelling import Dates, Numbers, Spelling, share_spelling
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status

# A spreadsheet would take such a cell for a formula, or trim it. An apostrophe stops that.
NEEDS_APOSTROPHE = re.compile(r"'*[-=+@\s]|.*\s\Z", re.DOTALL)

_NO_VALUE = re.compile(r"|[-–—?]+|n[/.]?a\.?|nan|null|none|missing|#.+", re.IGNORECASE)
_TOTAL = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|average|mean|geomean|overall):?", re.IGNORECASE
)
_TIME_OF_DAY = re.compile(r"[0-9]{1,2}:[0-9]{2}")
_STATUSES = {status.value: status for status in Status}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_FLAGS |= {"dirty": True, "clean": False}
_READ_COLUMNS = {*REQUIRED, *OPTIONAL, "date", "device", "in_history"}
_ROWS_COMPARED = 10_000  # That are searched for rows which only an unread column tells apart.

Cells = dict[str, str]


def read(path: Path, header: Header, spelling: Spelling, remark: Remarks) -> Iterator[Entry]:
    """Yield the results. The file is read twice, and neither reading is held in memory."""
    # Each part of a joined file, under a header of its own, may spell its numbers in its own way.
    numbers = defaultdict[int, Numbers](lambda: Numbers(spelling.decimal, header.separator))
    dates = defaultdict[int, Dates](lambda: Dates(spelling.dates))
    for _, part, row in csv_rows.rows(path, header):
        numbers[part.line].look(row.get("value", ""))
        dates[part.line].look(_time(row))
        for name in row if part.written_by_benchfleet else ():
            if name == "spread" or name.startswith("rates."):
                numbers[part.line].look(row[name])
    share_spelling(list(numbers.values()))
    share_spelling(list(dates.values()))
    earlier: dict[tuple[str | None, ...], Cells] | None = {}
    for line, part, row in csv_rows.rows(path, header):
        row = {name: _without_apostrophe(text) for name, text in row.items()}
        total = _TOTAL.fullmatch(row.get("case", ""))
        if lack := _lack(row):
            remark(Remark(f"line {line} was skipped: {lack}", None if total else row.get("case")))
            continue
        try:
            entry = _entry(row, numbers[part.line], dates[part.line], spelling)
            entry = _with_own_columns(entry, row, part, numbers[part.line])
        except BadInput as error:
            if not total:
                raise BadInput(f"line {line}: {error}") from None
            remark(Remark(f'line {line} was skipped: "{row["case"]}" looks like a total'))
            continue
        compared = line < _ROWS_COMPARED and not part.written_by_benchfleet
        if compared and earlier is not None and (column := _unread_difference(row, earlier)):
            remark(Remark(_only_difference(line, entry.case, column)))
            earlier = None
        yield entry
    for text in {part.remark for part in dates.values() if part.remark and spelling.with_times}:
        remark(Remark(text))


def _without_apostrophe(text: str) -> str:
    return text[1:] if text[0] == "'" and NEEDS_APOSTROPHE.match(text) else text


def _time(row: Cells) -> str:
    """Return a row's time, which may be parted into a date and a time of day."""
    time = row.get("time", "")
    if "date" in row and (not time or _TIME_OF_DAY.match(time)):
        return f"{row['date']} {time}".strip()
    return time


def _lack(row: Cells) -> str | None:
    """Return what keeps a row from being a result, if it is a gap, a note or a sum."""
    if "case" not in row:
        return "the case is missing"
    if row.get("status", "ok").lower() == "ok" and _NO_VALUE.fullmatch(row.get("value", "")):
        return f'"{row["case"]}" has no value'
    return None


def _entry(row: Cells, numbers: Numbers, dates: Dates, spelling: Spelling) -> Entry:
    if (status := row.get("status", "ok").lower()) not in _STATUSES:
        raise BadInput(f'the status "{status}" is none of {", ".join(Status)}')
    if "unit" not in row:
        raise BadInput("the unit is missing")
    metric, scale = metric_for(row["unit"], row.get("better", ""))
    origin = Origin(
        row.get("project"),
        row.get("node"),
        dates.read(time) if spelling.with_times and (time := _time(row)) else None,
        row.get("revision"),
        row.get("branch"),
        dirty=_flag(row, "dirty") is True or _flag(row, "in_history") is False,
        device=KnownDevice(row["device"]) if "device" in row else None,
    )
    value = numbers.read(row["value"]) * scale if status == Status.OK else None
    return Entry(row["case"], origin, value, metric, _STATUSES[status])


def _flag(row: Cells, name: str) -> bool | None:
    if name in row and row[name].lower() not in _FLAGS:
        raise BadInput(f'{name} is "{row[name]}": use true or false')
    return _FLAGS[row[name].lower()] if name in row else None


def _with_own_columns(entry: Entry, row: Cells, header: Header, numbers: Numbers) -> Entry:
    """Add what benchfleet's own CSV holds beyond the common columns, as its JSON would."""
    if not header.written_by_benchfleet:
        return entry
    fields: dict[str, Any] = {}
    for name, text in row.items():
        group, dot, key = name.partition(".")
        if group in ("rates", "counters") and dot:
            fields.setdefault(group, {})[key] = numbers.read(text)
        elif group == "params" and dot:
            is_number = re.fullmatch("[0-9]{1,18}", text)
            fields.setdefault(group, {})[key] = int(text) if is_number else text
        elif not dot:
            fields[name] = text
    fields |= {
        "value": entry.value,
        "unit": entry.metric.unit,
        "better": entry.metric.better,
        "status": entry.status,
        "measured_at": entry.origin.time,
        "in_history": not entry.origin.dirty,
        "spread": numbers.read(row["spread"]) if "spread" in row else None,
        "features": row.get("features", "").split(),
    }
    whole = own.entry_of(own.Row.model_validate(fields))
    whole.origin = replace(whole.origin, branch=entry.origin.branch)
    return whole


def _unread_difference(row: Cells, earlier: dict[tuple[str | None, ...], Cells]) -> str | None:
    """Return a column that is not read, if it alone tells this row from an earlier one."""
    where = (row.get(name) for name in ("case", "project", "node", "device", "revision"))
    twin = earlier.setdefault((*where, _time(row)), row)
    unread = (name for name in row if name not in _READ_COLUMNS)
    return next((name for name in unread if twin.get(name, row[name]) != row[name]), None)


def _only_difference(line: int, case: str, column: str) -> str:
    return (
        f'line {line} counts as a repetition of "{case}", though its column "{column}" differs: '
        "if it is another benchmark, put that into its name"
    )
