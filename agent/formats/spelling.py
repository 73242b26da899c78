"""Numbers and dates in a CSV column, whose spelling depends on who saved it.

A column is looked over first, since one clear cell (1.234,5 or 25/12/2026) settles the rest.
"""

import math
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from dateutil import parser

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import in_utc

_SPACERS = re.compile(r"[\s'’]")
_EITHER = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # A fraction, or thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?([1-9][0-9]{{0,2}}([{group}][0-9]{{2,3}})*[{group}][0-9]{{3}}|[0-9]*)([{mark}][0-9]*)?([eE][-+]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_NUMERIC_DATE = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2[0-9]{2,4}\b")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


class Numbers:
    def __init__(self, mark: str | None, separator: str) -> None:
        self._mark, self._separator = mark, separator

    def look(self, text: str) -> None:
        if not self._mark and not _EITHER.fullmatch(text := _SPACERS.sub("", text)):
            fitting = [mark for mark, form in _NUMBERS.items() if form.fullmatch(text)]
            self._mark = fitting[0] if len(fitting) == 1 else None

    def read(self, cell: str) -> float:
        text = _SPACERS.sub("", cell).replace("−", "-")
        # Where commas part the columns, a point is a decimal point.
        if not self._mark and _EITHER.fullmatch(text) and ("," in text or self._separator == ";"):
            raise BadInput(
                f'"{cell}" may be a fraction or thousands: give --decimal . or --decimal ,'
            )
        mark = self._mark or "."
        try:
            plain = text.replace("," if mark == "." else ".", "").replace(",", ".")
            if _NUMBERS[mark].fullmatch(text) and math.isfinite(value := float(plain)):
                return value
        except ValueError:
            pass
        raise BadInput(f'the value "{cell}" is not a number with "{mark}" as its decimal mark')


class Dates:
    def __init__(self, day_first: bool | None) -> None:
        self._day_first = day_first
        self.read = lru_cache(maxsize=4096)(self._read)

    def look(self, text: str) -> None:
        date = _NUMERIC_DATE.match(text) if self._day_first is None else None
        if date and max(int(date[1]), int(date[3])) > 12:
            self._day_first = int(date[1]) > 12

    def _read(self, text: str) -> datetime:
        day_first = False
        if date := _NUMERIC_DATE.match(text):
            if self._day_first is None and date[2] != "." and int(date[1]) != int(date[3]):
                raise BadInput(
                    f'in "{text}" the day may be first or second: give --dates dmy or --dates mdy'
                )
            day_first = self._day_first is not False
            if int(date[3 if day_first else 1]) > 12:
                raise BadInput(f'"{text}" has its day and month the other way round from the rest')
        try:
            return in_utc(_parse(text, day_first))
        except (ValueError, OverflowError):
            raise BadInput(
                f'the time "{text}" is not a date like 2026-03-01 or 2026-03-01T09:30Z'
            ) from None


def _parse(text: str, day_first: bool) -> datetime:
    if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", text):  # A spreadsheet's count of days.
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+|[0-9]{3})?", text):  # Unix seconds or milliseconds.
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        # What the text leaves out comes from the default; two defaults show whether it did.
        first, second = (
            parser.parse(text, default=datetime(it, it % 12, it % 12), dayfirst=day_first)
            for it in (1993, 1994)
        )
        if first != second:
            raise ValueError("not a whole date") from None
        whole: datetime = first
        return whole
