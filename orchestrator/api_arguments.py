"""Checks of what callers pass to the Python API. Each returns a value or raises BadInput."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

from benchfleet.agent import spans
from benchfleet.agent.errors import BadInput
from benchfleet.kernels.case import BadCase, Threads, parse_threads
from benchfleet.orchestrator.model.options import Profile, RunOptions
from benchfleet.orchestrator.model.runs import Run

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def checked_call(method: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Make a method raise BadInput, and not TypeError, for a missing or unknown argument."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise BadInput(f"{method.__qualname__}: {error}") from None
        return method(*arguments, **keywords)

    return call


def text(name: str, value: object) -> str:
    """Return a string, which is empty for None."""
    if value is None:
        return ""
    if not isinstance(value, str) or "\0" in value:
        raise BadInput(f"{name} must be a string, not {value!r}")
    return value


def flag(name: str, value: object) -> bool:
    """Return True or False. A string is refused, because "false" would count as true."""
    is_whole = isinstance(value, Integral) or type(value).__name__ == "bool"  # NumPy's too.
    if value is None or (is_whole and value in (0, 1)):
        return bool(value)
    raise BadInput(f"{name} must be True or False, not {value!r}")


def seconds(name: str, value: object) -> float:
    """Return the seconds in a number, a timedelta or a string such as "3m"."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str):
        try:
            return spans.seconds(value)
        except BadInput as error:
            raise BadInput(f"{name}: {error}") from None
    if isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value):
        return float(value)
    raise BadInput(f'{name} must be a number of seconds, or a time such as "3m", not {value!r}')


def run_id(value: object) -> int:
    """Return the id in a whole number, its digits or a RunRecord."""
    if isinstance(value, Run):
        return value.id
    if isinstance(value, Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    if isinstance(value, float) and value.is_integer():  # As pandas gives it beside a gap.
        return int(value)
    raise BadInput(f"run must be a run's id, not {value!r}")


def patterns(values: Sequence[object]) -> tuple[str, ...]:
    """Return the case patterns, each of which must be an argument of its own."""
    for value in values:
        if not isinstance(value, str):
            raise BadInput(f"each pattern must be a string and a separate argument, not {value!r}")
    return tuple(text("a pattern", value) for value in values)


def run_options(case_patterns: Sequence[object], options: Mapping[str, object]) -> RunOptions:
    """Return the options of `submit` or `run`. An option that is None keeps its default."""
    fields: dict[str, Any] = {}
    for name, value in options.items():
        if name not in _OPTIONS:
            raise BadInput(f'unknown option "{name}": use {", ".join(_OPTIONS)}')
        field, read = _OPTIONS[name]
        if value is not None:
            fields[field] = read(name, value)
    return RunOptions(patterns=patterns(case_patterns), **fields)


def _profile(name: str, value: object) -> Profile:
    if text(name, value) not in tuple(Profile):
        raise BadInput(f'unknown profile "{value}": use {" or ".join(Profile)}')
    return Profile(str(value))


def _thread_counts(name: str, value: object) -> tuple[Threads, ...]:
    """Return the counts in 4, "all", "1,4,all" or a list such as [1, 4, "all"]."""
    if isinstance(value, str):
        value = value.split(",") if value else ()
    counts = value if isinstance(value, Iterable) and not isinstance(value, bytes) else [value]
    try:
        return tuple(parse_threads(str(count).strip()) for count in counts)
    except BadCase as error:
        raise BadInput(f"{name}: {error}") from None


def _share(name: str, value: object) -> float:
    """Return the share in a percentage such as "2%". A bare 2 could mean that or 200%."""
    try:
        return spans.share(str(value))
    except BadInput as error:
        raise BadInput(f"{name}: {error}") from None


def _finite_seconds(name: str, value: object) -> float:
    """Return seconds that can be stored: a request is kept as JSON, which has no infinity."""
    if math.isinf(result := seconds(name, value)):
        raise BadInput(f"{name} must be finite")
    return result


# For each option, the field of RunOptions that it sets and the function that reads its value.
_OPTIONS: dict[str, tuple[str, Callable[[str, object], object]]] = {
    "on": ("selector", text),
    "profile": ("profile", _profile),
    "threads": ("threads", _thread_counts),
    "isa": ("isa", text),
    "precision": ("precision", _share),
    "time_limit": ("time_limit", _finite_seconds),
    "one_per_cpu": ("one_per_cpu", flag),
    "timeout": ("case_timeout", _finite_seconds),
    "offline_wait": ("offline_wait", _finite_seconds),
}
