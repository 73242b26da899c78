"""The list of names, units and values that github-action-benchmark takes from any tool."""

from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter

from benchfleet.agent.formats.benchmark_action import Bench, entry_of, grouped
from benchfleet.agent.formats.entry import Items, Origin
from benchfleet.agent.formats.records import Record
from benchfleet.agent.formats.spelling import Spelling


def recognises(document: Any) -> bool:
    first = document[0] if isinstance(document, list) and document else None
    keys = first.keys() if isinstance(first, dict) else set()
    return len(keys & {"name", "value", "unit"}) > 1 and "case" not in keys


def read(document: Any, spelling: Spelling) -> Iterator[Record]:
    """The action takes the direction from its workflow, so here only the unit can give one."""
    benches = TypeAdapter(Items[Bench]).validate_python(document)
    for name, repetitions in grouped(benches, "custom"):
        yield Record.of(entry_of(name, repetitions, Origin(), ""))
