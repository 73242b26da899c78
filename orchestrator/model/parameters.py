"""Turns a dataclass of options into a command's options, a route's query and a method's keywords.

A field is offered wherever its dataclass is, once it is marked as an `Option`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from types import NoneType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import AliasChoices, Field
from pydantic_core import ValidationError

from benchfleet.agent.errors import BadInput
from benchfleet.orchestrator.model.public import adapter
from benchfleet.orchestrator.model.values import BY_PEOPLE, Spelling

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    help: str
    spelling: Spelling | str | None = None  # Of its value; or only what the help calls that.
    name: str | None = None  # If that is not the field's. A list's is in the singular.
    positional: bool = False  # On the command line.

    def __get_pydantic_json_schema__(self, schema: Any, describe: Any) -> Any:
        return {"description": self.help, **describe(schema)}


def also_named(name: str, field_name: str) -> Any:
    """Mark a field that has its option's name in a body, and its own in a stored request."""
    return Field(validation_alias=AliasChoices(name, field_name))


@dataclass(frozen=True)
class Parameter:
    """A field, as a command or a query takes it: as text, a list of texts, a number or a choice."""

    field: str
    name: str
    option: Option
    type: Any
    default: Any

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def metavar(self) -> str | None:
        spelling = self.option.spelling
        return spelling.metavar if isinstance(spelling, Spelling) else spelling


def parameters(kind: Any) -> list[Parameter]:
    found = []
    for field in fields(kind):
        marks = getattr(field.type, "__metadata__", ())
        if option := next((mark for mark in marks if isinstance(mark, Option)), None):
            plain = str if isinstance(option.spelling, Spelling) else _plain_type(field.type)
            default = _written(option, field.default)
            plain = plain | None if default is None else plain
            found.append(Parameter(field.name, option.name or field.name, option, plain, default))
    return found


def _plain_type(annotation: Any) -> Any:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _plain_type(next(part for part in get_args(annotation) if part is not NoneType))
    return list[str] if get_origin(annotation) is tuple else annotation


def _written(option: Option, value: Any) -> Any:
    if isinstance(option.spelling, Spelling) and value is not None:
        return option.spelling.write(value)
    return (list(value) or None) if isinstance(value, tuple) else value


def as_query(options: object, kind: Any = None) -> dict[str, Any]:
    """Return the options that are not at their defaults, so that an older server is spared them."""
    query = {}
    for parameter in parameters(kind or type(options)):
        value = _written(parameter.option, getattr(options, parameter.field))
        if value != parameter.default:
            query[parameter.name] = value
    return query


def read_options(kind: type[T], given: Mapping[str, object], *, as_flags: bool = False) -> T:
    """Return options from their values by name. One that is None keeps its default."""
    known = {parameter.name: parameter for parameter in parameters(kind)}
    values = {known[name].field: value for name, value in given.items() if value is not None}
    try:
        options: T = adapter(kind).validate_python(
            values, context=BY_PEOPLE, by_alias=False, by_name=True
        )
    except ValidationError as error:
        first = error.errors()[0]
        parameter = next(found for found in known.values() if found.field == first["loc"][0])
        is_flag = as_flags and not parameter.option.positional
        name = parameter.flag if is_flag else parameter.name
        raise BadInput(f"{name}: {fault_in_words(first)}") from None
    return options


def read_value(kind: Any, name: str, value: object) -> Any:
    """Return one value that a person has given."""
    try:
        return adapter(kind).validate_python(value, context=BY_PEOPLE)
    except ValidationError as error:
        raise BadInput(f"{name}: {fault_in_words(error.errors()[0])}") from None


def bad_input(faults: Iterable[Any]) -> BadInput:
    """Return the error for the first of pydantic's faults in some JSON."""
    first = next(iter(faults))
    place = ".".join(map(str, first["loc"]))
    return BadInput(f"{place}: {fault_in_words(first)}" if place else fault_in_words(first))


def fault_in_words(fault: Any) -> str:
    if fault["type"] == "value_error":  # One of our own messages.
        return str(fault["ctx"]["error"])
    if fault["type"] == "unexpected_keyword_argument":
        return "extra inputs are not permitted"
    return str(fault["msg"][0].lower() + fault["msg"][1:])
