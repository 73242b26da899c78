"""CSV with the columns case, value and unit: a user's own, or one that benchfleet printed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats import csv_rows, own
from benchfleet.agent.formats.cpus import named_cpu
from benchfleet.agent.formats.csv_rows import OPTIONAL, TOOLS, Header
from benchfleet.agent.formats.entry import Entry, KnownDevice, Origin, Remark, Remarks
from benchfleet.agent.formats.records import Record
from benchfleet.agent.formats.spelling import Dates, Numbers, Spelling, share_spelling
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status

REQUIRED = ("case", "value", "unit")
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
_READ_COLUMNS = {*REQUIRED, *OPTIONAL, "date", "in_history"}
_OWN_NUMBERS = ("spread", "low", "high", "clock_hz", "estimated_cycles")  # Beside the value.
_ROWS_KEPT = 10_000  # With which later ones are compared, to see if an unread column differs.

Cells = dict[str, str]


def read(path: Path, header: Header, spelling: Spelling, remark: Remarks) -> Iterator[Record]:
    """Yield the results. The file is read twice, and neither reading is held in memory."""
    # Each part of a joined file, under a header of its own, may spell its numbers in its own way.
    numbers = defaultdict[int, Numbers](lambda: Numbers(spelling.decimal, header.separator))
    dates = defaultdict[int, Dates](lambda: Dates(spelling.dates))
    for _, part, row in csv_rows.rows(path, header):
        numbers[part.line].look(row.get("value", ""))
        dates[part.line].look(_time(row))
        for name in row if part.written_by_benchfleet else ():
            if name in _OWN_NUMBERS or name.startswith("rates."):
                numbers[part.line].look(row[name])
    share_spelling(list(numbers.values()))
    share_spelling(list(dates.values()))
    earlier, differing = dict[tuple[str | None, ...], Cells](), set[str]()
    for line, part, row in csv_rows.rows(path, header):
        row = {name: _without_apostrophe(text) for name, text in row.items()}
        total = _TOTAL.fullmatch(row.get("case", ""))
        if lack := _lack(row):
            yield Record(f"line {line}", (), lack, None if total else row.get("case"))
            continue
        try:
            entry = _entry(row, numbers[part.line], dates[part.line], spelling)
            entry = _with_own_columns(entry, row, part, numbers[part.line])
        except BadInput as error:
            if not total:
                raise BadInput(f"line {line}: {error}") from None
            yield Record(f"line {line}", why_not=f'"{row["case"]}" looks like a total')
            continue
        if not part.written_by_benchfleet and not row.keys() <= _READ_COLUMNS:
            for column in sorted(_unread_differences(row, earlier) - differing):
                remark(Remark(_only_difference(line, entry.case, column)))
                differing.add(column)
        yield Record(f"line {line}", [entry])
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
    if "unit" not in row and status == Status.OK:
        raise BadInput("the unit is missing")
    metric, scale = metric_for(row.get("unit", "s"), row.get("better", ""))
    cpu = row.get("cpu_model", "")
    is_model = cpu[:1].isalpha() or " Gen " in cpu  # A column "cpu" may hold a load or a time.
    origin = Origin(
        row.get("project"),
        row.get("node"),
        dates.read(time) if spelling.with_times and (time := _time(row)) else None,
        row.get("revision"),
        row.get("branch"),
        dirty=_flag(row, "dirty") is True or _flag(row, "in_history") is False,
        cpu=named_cpu(cpu, row.get("arch", ""))
        if is_model and not _NO_VALUE.fullmatch(cpu)
        else None,
        environment={tool: row[tool] for tool in TOOLS if tool in row} or None,
        device=KnownDevice(row["device"]) if "device" in row else None,
    )
    value = numbers.read(row["value"]) * scale if status == Status.OK else None
    return Entry(row["case"], origin, value, metric, _STATUSES[status], row.get("reason"))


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
        elif group == "toolchain" and dot:
            fields.setdefault(group, {})[key] = text
        elif name in _OWN_NUMBERS:
            fields[name] = numbers.read(text)
        elif not dot:
            fields[name] = text
    fields |= {
        "value": entry.value,
        "unit": entry.metric.unit,
        "better": entry.metric.better,
        "status": entry.status,
        "measured_at": entry.origin.time,
        "in_history": not entry.origin.dirty,
        "features": row.get("features", "").split(),
    }
    whole = own.entry_of(own.Row.model_validate(fields))
    whole.origin = replace(whole.origin, branch=entry.origin.branch)
    return whole


def _unread_differences(row: Cells, earlier: dict[tuple[str | None, ...], Cells]) -> set[str]:
    """Return the columns that are not read, if they alone tell this row from an earlier one."""
    key = (*map(row.get, ("case", *OPTIONAL)), _time(row))
    twin = earlier.setdefault(key, row) if len(earlier) < _ROWS_KEPT else earlier.get(key, row)
    return {name for name in row.keys() - _READ_COLUMNS if twin.get(name, row[name]) != row[name]}


def _only_difference(line: int, case: str, column: str) -> str:
    return (
        f'line {line} counts as a repetition of "{case}", though its column "{column}" differs: '
        "if it is another benchmark, put that into its name"
    )
