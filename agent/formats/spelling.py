"""Numbers and dates in a CSV column, whose spelling depends on who saved it.

A whole column is scanned first, since one clear cell (1.234,5 or 25/12/2026) settles the rest.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from functools import lru_cache

from dateutil import parser

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import in_utc

_GROUP_SPACES = re.compile(r"[\s'’]")
_AMBIGUOUS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # A fraction, or thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?([1-9][0-9]{{0,2}}([{group}][0-9]{{2,3}})*[{group}][0-9]{{3}}|[0-9]*)([{mark}][0-9]*)?([eE][-+]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}
_NUMERIC_DATE = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{2,4})(?![0-9])")
# People mean "GMT+2" as two hours ahead. dateutil follows POSIX, where it is two hours behind.
_NAMED_OFFSET = re.compile(
    r"(?<![A-Za-z])(?![AP]M)[A-Z]{2,5} ?([-+])([0-9]{1,2}):?([0-9]{2})?( \(.*\))?(?=$| [0-9]{4}$)"
)
# Hours ahead of UTC. CST, CDT, BST and IST are left out, since each has several meanings.
_ZONES = {
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
}
_ISO_DATE = r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}"
# A URL's query turns the plus of "15:30:00+01:00" into a space.
_LOST_PLUS = re.compile(
    rf"^({_ISO_DATE}(?:T[0-9:]{{4,8}}| [0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}})(?:[.,][0-9]+)?) {{1,2}}"
    r"((?:0[0-9]|1[0-4])(?::?(?:00|30|45))?)$"
)
# As in a file's name. Otherwise 15-10 would be 15:00 in the zone -10, and 15.30 a fraction.
_TIME_WITHOUT_COLONS = re.compile(
    rf"^({_ISO_DATE}[T _][0-9]{{2}})([-._])([0-9]{{2}})(?:\2([0-9]{{2}}))?(?![0-9:])"
)
_TIME_AND_ZONE = re.compile(
    r"[0-9]{1,2}(:[0-9]{1,2}){1,2}([.,][0-9]+)?( ?[APap][Mm])?( ?[-+][0-9:]+)?"
)
_OLD_YEARS = 5  # A date that is this much older with its year last may have its year first.
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)


@dataclass(frozen=True)
class Spelling:
    """A Spelling is what the user says about number and date formats that a file leaves open."""

    decimal: str | None = None
    dates: str | None = None  # "dmy", "mdy" or "ymd".
    with_times: bool = True  # False where the file's times are not needed, and so are not read.


class Numbers:
    def __init__(self, mark: str | None, separator: str) -> None:
        self.form, self._separator = mark, separator

    def look(self, text: str) -> None:
        if not self.form and not _AMBIGUOUS.fullmatch(text := _GROUP_SPACES.sub("", text)):
            fitting = [mark for mark, form in _NUMBERS.items() if form.fullmatch(text)]
            self.form = fitting[0] if len(fitting) == 1 else None

    def read(self, cell: str) -> float:
        text = _GROUP_SPACES.sub("", cell).replace("−", "-")
        # Where commas part the columns, a point is a decimal point.
        if not self.form and _AMBIGUOUS.fullmatch(text) and ("," in text or self._separator == ";"):
            advice = "give --decimal . or --decimal ,"
            raise BadInput(f'"{cell}" may be a fraction or thousands: {advice}')
        mark = self.form or "."
        try:
            plain = text.replace("," if mark == "." else ".", "").replace(",", ".")
            if _NUMBERS[mark].fullmatch(text) and math.isfinite(value := float(plain)):
                return value
        except ValueError:
            pass
        raise BadInput(f'the value "{cell}" is not a number with "{mark}" as its decimal mark')


class Dates:
    def __init__(self, order: str | None) -> None:
        self._given = self.form = order
        self._year_first_fits: bool | None = None  # Unknown until a date of numbers is seen.
        self._year_first_likely = False
        self.read = lru_cache(maxsize=4096)(self._read)

    @classmethod
    def read_one(cls, text: str, spelling: Spelling) -> datetime | None:
        """Read a date that has no column around it."""
        dates = cls(spelling.dates)
        dates.look(text)
        return dates.read(text) if spelling.with_times else None

    def look(self, text: str) -> None:
        """Learn from one cell which orders the column can have.

        In 26-03-01 the year may come first. That is common with dashes. With other marks it is
        suspected only where the year would otherwise be much earlier.
        """
        if self._given or not (numbers := _NUMERIC_DATE.match(text)):
            return
        first, second, last = int(numbers[1]), int(numbers[3]), int(numbers[4])
        if self.form is None and max(first, second) > 12:
            self.form = "dmy" if first > 12 else "mdy"
        fits = len(numbers[1]) == len(numbers[4]) == 2 and _is_recent_date(first, second, last)
        self._year_first_fits = fits and self._year_first_fits is not False
        self._year_first_likely |= numbers[2] == "-" or first - last >= _OLD_YEARS

    @property
    def remark(self) -> str | None:
        """Return a note of what was assumed, if the year could also have come first."""
        if not self._year_first_fits:
            return None
        return "its dates were read with the year last; if it is first, give --dates ymd"

    def _read(self, text: str) -> datetime:
        order = self._order_of(text)
        try:
            return in_utc(_parse(text, order))
        except (ValueError, OverflowError):
            examples = "2026-03-01 or 2026-03-01T09:30Z"
            raise BadInput(f'the time "{text}" is not a date like {examples}') from None

    def _order_of(self, text: str) -> str:
        if not (numbers := _NUMERIC_DATE.match(text)):
            return "mdy"  # It is dateutil's own, and reads 2026/03/01 as the first of March.
        if self._year_first_fits and self._year_first_likely:
            advice = "give --dates ymd, dmy or mdy"
            raise BadInput(f'in "{text}" the year may be first or last: {advice}')
        if self.form is None and numbers[2] != "." and int(numbers[1]) != int(numbers[3]):
            advice = "give --dates dmy or --dates mdy"
            raise BadInput(f'in "{text}" the day may be first or second: {advice}')
        order = self.form or "dmy"
        if int(numbers[1 if order == "mdy" else 3]) > 12:
            raise BadInput(f'"{text}" has its day and month the other way round from the rest')
        if order == "ymd" and (len(numbers[4]) > 2 or int(numbers[4]) > 31):
            raise BadInput(f'"{text}" does not have its year first')
        return order


def share_spelling(columns: Sequence[Numbers] | Sequence[Dates]) -> None:
    """Settle the undecided parts of a joined file by the others, if those agree."""
    if len(known := {column.form for column in columns} - {None}) == 1:
        for column in columns:
            (column.form,) = known


def _is_recent_date(year: int, month: int, day: int) -> bool:
    try:
        return date(2000 + year, month, day).year <= date.today().year + 1
    except ValueError:
        return False


def _parse(text: str, order: str) -> datetime:
    if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", text):  # A spreadsheet's count of days.
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86400))
    if re.fullmatch(r"[0-9]{10}(\.[0-9]+|[0-9]{3})?", text):  # Unix seconds or milliseconds.
        return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
    if re.fullmatch(r"[0-9]{6}", text):
        raise ValueError("the order of its year, month and day is not known")
    text = _LOST_PLUS.sub(r"\1+\2", text)
    text = _TIME_WITHOUT_COLONS.sub(lambda time: f"{time[1]}:{time[3]}:{time[4] or '00'}", text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = _NAMED_OFFSET.sub(lambda zone: f"{zone[1]}{zone[2]:0>2}{zone[3] or '00'}", text)
        text = re.sub(r"(?<=[-+][0-9]{4}) [A-Z]{3,5}$", "", text)  # Go adds the zone's name.
        _check_nothing_is_left_over(text)
        how = {"dayfirst": order == "dmy", "yearfirst": order == "ymd", "tzinfos": _zone}
        # What the text leaves out comes from the default; two defaults show whether it did.
        defaults = (datetime(year, year % 12, year % 12) for year in (1993, 1994))
        first, second = (parser.parse(text, default=default, **how) for default in defaults)
        if first != second:
            raise ValueError("not a whole date") from None
        whole: datetime = first
        return whole


def _check_nothing_is_left_over(text: str) -> None:
    """Refuse more numbers than a date and a time have: dateutil would let the last replace one."""
    date_alone, has_time = _TIME_AND_ZONE.subn(" ", text, count=1)
    numbers = re.findall(r"[0-9]+", date_alone)
    has_month_name = re.search(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", date_alone)
    is_packed = any(len(number) == len("YYYYMMDD") for number in numbers)
    in_date = 1 if is_packed else 2 if has_month_name else 3
    if len(numbers) > in_date + (not has_time):  # An hour may stand alone, as in "3 PM".
        raise ValueError("it has too many numbers")


def _zone(name: str | None, offset: int | None) -> timezone | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name and name not in _ZONES:
        advice = "write an offset, as +01:00"
        raise BadInput(f'the time zone "{name}" is unknown or ambiguous: {advice}')
    return timezone(timedelta(hours=_ZONES[name])) if name else None
