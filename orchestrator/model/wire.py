"""Writes a service's answer as JSON that names its types, and reads that back as it was.

The client needs no signature to read an answer, so it starts without loading the services.
"""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any

from benchfleet.agent.errors import BenchfleetError

# Only plain values of these modules are ever built from an answer.
_MODULES = (
    "benchfleet.orchestrator.model.",
    "benchfleet.agent.engine.messages",
    "benchfleet.agent.errors",
    "benchfleet.agent.machine.model",
    "benchfleet.agent.measure.messages",
    "benchfleet.agent.metrics.metric",
    "benchfleet.agent.projects.messages",
    "benchfleet.agent.projects.profiling",
    "benchfleet.orchestrator.jobs.profiles",
)
_PLAIN = (str, int, float, bool, type(None))
_BUILT_IN: dict[str, Any] = {
    "tuple": tuple,
    "set": frozenset,
    "dict": dict,
    "time": lambda parts: datetime.fromisoformat(*parts),
}


def encode(value: object) -> str:
    return json.dumps(_tagged(value), separators=(",", ":"))


def decode(text: str | bytes) -> Any:
    return json.loads(text, object_pairs_hook=lambda pairs: _builder(pairs[0][0])(pairs[0][1]))


def _tagged(value: Any) -> Any:
    """Return a plain value, a list, or an object whose only key names a type."""
    if (kind := type(value)) in _PLAIN:
        return value
    if kind is list:
        return [_tagged(item) for item in value]
    if is_dataclass(kind):
        return {_name(kind): [_tagged(getattr(value, name)) for name in _field_names(kind)]}
    if isinstance(value, Enum):
        return {_name(kind): [value.value]}
    if isinstance(value, tuple | set | frozenset):
        name = "tuple" if kind is tuple else _name(kind) if isinstance(value, tuple) else "set"
        return {name: [_tagged(item) for item in value]}
    if isinstance(value, Mapping):
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    if isinstance(value, datetime):
        return {"time": [value.isoformat()]}
    if isinstance(value, BenchfleetError):
        known = next(own for own in kind.__mro__ if own.__module__ == BenchfleetError.__module__)
        return {_name(known): [str(value)]}
    return value.item()  # A NumPy scalar.


def _name(kind: type) -> str:
    return f"{kind.__module__.removeprefix('benchfleet.')}:{kind.__name__}"


@cache
def _field_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


@cache
def _builder(name: str) -> Any:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    module, _, class_name = f"benchfleet.{name}".partition(":")
    kind: Any = module.startswith(_MODULES) and getattr(import_module(module), class_name, None)
    if isinstance(kind, type) and kind.__module__ == module:
        if is_dataclass(kind):
            return lambda parts: kind(**dict(zip(_field_names(kind), parts, strict=True)))
        if issubclass(kind, tuple | Enum | BenchfleetError):
            return lambda parts: kind(*parts)
    raise ValueError(f"{name} is no type of an answer")
