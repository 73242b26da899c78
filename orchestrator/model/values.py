"""The types of options' values. Each takes what the command line takes, and what programs pass."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from numbers import Real
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, ValidationInfo

from benchfleet.agent import spans
from benchfleet.agent.errors import BadInput
from benchfleet.agent.setups import level_or_word
from benchfleet.kernels.case import Threads, parse_threads

BY_PEOPLE = "by people"  # The context of values that were typed, or passed to the Python API.
_AS_GOOD_AS_FOR_EVER = 1e7  # Seconds. Longer waits would overflow some timers.


def _reading(read: Callable[[str], float], text: str) -> float:
    try:
        return read(text)
    except BadInput as error:
        raise ValueError(error) from None


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _lifetime(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str):
        return _reading(spans.seconds, value)
    if not _is_number(value):
        raise ValueError('it must be a number of seconds, or a time such as "3m"')
    return float(value)


def _seconds(value: Any) -> float:
    return min(_lifetime(value), _AS_GOOD_AS_FOR_EVER)


def _share(value: Any, info: ValidationInfo) -> float:
    """In JSON, 2% is 0.02. From a person, a bare 2 could mean that or 200%."""
    if _is_number(value) and info.context != BY_PEOPLE:
        return float(value)
    return _reading(spans.share, str(value))


def _flag(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("it must be true or false, not text")
    return value


def _one_or_several(value: Any) -> Any:
    return (value,) if isinstance(value, str) else value


def _names(value: Any) -> Any:
    """Split "time,memory", which may also stand in a list."""
    given = _one_or_several(value)
    if not (isinstance(given, list | tuple) and all(isinstance(text, str) for text in given)):
        return given
    return [name.strip() for text in given for name in text.split(",")]


def _levels(value: Any) -> Any:
    names = _names(value or ())
    is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return list(dict.fromkeys(map(level_or_word, names))) if is_text else names


def _thread_counts(value: Any) -> list[Threads]:
    """Read 4, "all", "1,4,all", or a list such as [1, 4, "all"]."""
    if isinstance(value, str):
        value = value.split(",") if value else ()
    counts = value if isinstance(value, Iterable) and not isinstance(value, bytes) else [value]
    return [parse_threads(str(count).strip()) for count in counts]


def _shard(value: Any) -> tuple[int, int]:
    text = "/".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", text.strip())
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise ValueError(f'"{text}" is not I/N, with I from 1 to N')
    return int(match[1]), int(match[2])


def _id(value: Any) -> Any:
    """Take a run or an alert for its id."""
    if isinstance(value, bool):
        raise ValueError("it must be an id")
    return getattr(value, "id", value)


def _written_time(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value


def _moment(value: Any, time_of_day: time) -> datetime:
    """Read a time, which is in UTC unless it names a zone. A date gets `time_of_day`."""
    if isinstance(value, str):
        value = _moment_from_text(value.strip())
    if isinstance(value, timedelta):
        return datetime.now(UTC) - min(abs(value), timedelta(days=100_000))
    if value != value:  # As pandas' NaT, which passes for a datetime.
        raise ValueError("it is not a time")
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, date):
        return datetime.combine(value, time_of_day, UTC)
    raise ValueError("it must be a date, a time, or a length of time before now")


def _moment_from_text(text: str) -> date | timedelta:
    if text.lower() == "now":
        return timedelta()
    if re.fullmatch(r"[0-9.]+ ?[smhd]", text, re.IGNORECASE):
        return timedelta(seconds=_reading(spans.seconds, text))
    try:
        is_date = len(text) <= len("2027-01-31")
        return date.fromisoformat(text) if is_date else datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(
            f'"{text}" is not a time: use one like 2027-01-31, 2027-01-31T14:00, or 7d (ago)'
        ) from None


Text = Annotated[str, Field(strict=True, max_length=10_000, pattern="^[^\\x00]*$")]
Texts = Annotated[tuple[Text, ...], Field(fail_fast=True), BeforeValidator(_one_or_several)]
Names = Annotated[tuple[Text, ...], Field(fail_fast=True), BeforeValidator(_names)]
Levels = Annotated[  # In JSON they are one text, such as "avx2,sse4.2".
    tuple[Text, ...],
    BeforeValidator(_levels, json_schema_input_type=str | list[str] | None),
    PlainSerializer(lambda levels: ",".join(levels) or None, return_type=str | None),
]
Flag = Annotated[bool, BeforeValidator(_flag)]
Id = Annotated[int, BeforeValidator(_id)]
Seconds = Annotated[float, Field(ge=0), BeforeValidator(_seconds)]
PositiveSeconds = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
Lifetime = Annotated[float, BeforeValidator(_lifetime)]  # Seconds, which may come to years.
Share = Annotated[float, Field(ge=0, le=100), BeforeValidator(_share)]
PositiveShare = Annotated[float, Field(gt=0, le=100), BeforeValidator(_share)]
ThreadCounts = Annotated[tuple[Threads, ...], BeforeValidator(_thread_counts)]
Shard = Annotated[tuple[int, int], BeforeValidator(_shard)]
TimeAsText = Annotated[Text, BeforeValidator(_written_time)]
Start = Annotated[datetime, BeforeValidator(lambda value: _moment(value, time.min))]
End = Annotated[datetime, BeforeValidator(lambda value: _moment(value, time.max))]


@dataclass(frozen=True)
class Spelling:
    """How a value that is no plain text is written on the command line, and in a query string."""

    metavar: str
    write: Callable[[Any], str]


def _digits(number: float) -> str:
    return f"{number:.8f}".rstrip("0").rstrip(".")


def _write_seconds(seconds: float) -> str:
    return f"{_digits(seconds)}s" if seconds % 60 else f"{_digits(seconds / 60)}m"


TIME = Spelling("TIME", _write_seconds)
PERCENT = Spelling("PERCENT", lambda share: f"{_digits(100 * share)}%")
DATE = Spelling("DATE", datetime.isoformat)
THREAD_COUNTS = Spelling("1,4,all", lambda counts: ",".join(map(str, counts)))
SHARD = Spelling("I/N", lambda shard: "/".join(map(str, shard)))
