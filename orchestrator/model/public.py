"""How the model's types become the JSON that programs read, and how a client reads that back.

A type's fields are its JSON, but for those that are `internal`, and so are its `derived`
properties. Whatever is in the JSON is promised to every later release.
"""

from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from functools import cache, cached_property
from operator import attrgetter
from typing import Annotated, Any, Self, TypeVar, get_type_hints

from pydantic import Field, PlainSerializer, computed_field, model_validator
from pydantic_core import to_jsonable_python

from benchfleet.agent.metrics import Metric, metric_named

T = TypeVar("T")
_is_answer = ContextVar("is_answer", default=False)


def _new_adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # Only here, so that `--help` does without it.

    return TypeAdapter(kind)


adapter: Callable[[Any], Any] = cache(_new_adapter)


def to_data(value: object, kind: Any = None) -> Any:
    """Return a value's public fields, in dicts and lists. Times stay datetimes."""
    return adapter(kind or type(value)).dump_python(value, by_alias=True, fallback=_plain_number)


def to_json(value: object, kind: Any = None) -> bytes:
    return bytes(
        adapter(kind or type(value)).dump_json(value, by_alias=True, fallback=_plain_number)
    )


def field_names(kind: type) -> list[str]:
    schema = adapter(kind).json_schema(mode="serialization")
    return list(schema["properties"])


def _plain_number(numpy_scalar: Any) -> Any:
    return numpy_scalar.item()


def from_json(kind: type[T], text: str | bytes) -> T:
    """Read what `to_json` wrote, in this version or a later one, which may have more fields."""
    token = _is_answer.set(True)
    try:
        value: T = adapter(kind).validate_json(text)
    finally:
        _is_answer.reset(token)
    return value


def to_stored(value: object) -> Any:
    """Return all of a value's fields under their own names, as the database keeps them."""
    return to_jsonable_python(value, fallback=_plain_number)


def from_stored(kind: type[T], stored: object) -> T:
    value: T = adapter(kind).validate_python(stored, by_alias=False, by_name=True)
    return value


def internal(for_clients: Any = ..., /) -> Any:
    """Mark a field that is not in the JSON. One with no default needs a value for clients."""
    # No JSON has this name, so the field is safe from a public one that is named like it.
    return Field(for_clients, exclude=True, validation_alias="(internal)")


def named(name: str) -> Any:
    """Mark a field that has another name in the JSON."""
    return Field(alias=name)


ON_REQUEST = Field(exclude_if=lambda value: value is None)  # In the JSON only if it was asked for.
SortedNames = Annotated[frozenset[str], PlainSerializer(sorted, return_type=list[str])]


class _Derived(cached_property[T]):
    """A property that is worked out at each use, unless a server's answer has given its value."""

    def __init__(self, getter: Callable[[Any], T], name: str | None) -> None:
        super().__init__(getter)
        self.name = name or getter.__name__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else self.func(instance)


def derived_as(name: str | None) -> Callable[[Callable[[Any], T]], cached_property[T]]:
    """As `derived`, with another name in the JSON."""
    return lambda getter: computed_field(alias=name)(_Derived(getter, name))


def derived(getter: Callable[[Any], T]) -> cached_property[T]:
    """Declare a property that is in the JSON. A client takes the server's word for its value."""
    return derived_as(None)(getter)


class Public:
    """The base of a dataclass that has derived properties."""

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls: Any, data: Any, validate: Callable[[Any], Any]) -> Any:
        if not isinstance(data, dict):
            return validate(data)
        value = validate(cls._as_fields(data))
        for attribute, name, kind in _derived_properties(cls) if _is_answer.get() else ():
            if name in data:
                vars(value)[attribute] = adapter(kind).validate_python(data[name])
        return value

    @classmethod
    def _as_fields(cls, data: dict[str, Any]) -> dict[str, Any]:
        return data

    def copy_with(self, **fields: object) -> Self:
        """Return a copy with other fields. Unlike `replace`, it keeps what a server has derived."""
        vars(changed := copy(self)).update(fields)
        return changed


@cache
def _derived_properties(kind: type) -> list[tuple[str, str, Any]]:
    """Return each one's attribute, its name in the JSON, and its type."""
    members = ((attribute, getattr(kind, attribute)) for attribute in dir(kind))
    return [
        (attribute, member.name, get_type_hints(member.func)["return"])
        for attribute, member in members
        if isinstance(member, _Derived)
    ]


class OfMetric(Public):
    """The base of a dataclass with a `metric`, which the JSON spreads over four fields."""

    metric: Metric

    @derived
    def metric_source(self) -> str | None:
        return self.metric.source

    @derived
    def unit(self) -> str:
        return self.metric.unit

    @derived
    def better(self) -> str:
        return self.metric.better

    @classmethod
    def _as_fields(cls, data: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(name := data.get("metric"), str):  # As it is stored.
            return data
        name = f"{name}, {source}" if (source := data["metric_source"]) else name
        return data | {"metric": metric_named(name, data["unit"], data["better"])}


MetricByName = Annotated[Metric, PlainSerializer(attrgetter("short_name"), return_type=str)]
