"""Bencher Metric Format. It names measures and not units, so these are Bencher's defaults."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, FiniteFloat, TypeAdapter

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.formats.records import Record
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import measure_named

_LATENCY = "latency"
_UNITS = {_LATENCY: "ns", "throughput": "ops/s", "build-time": "s", "file-size": "B"}


class _Measure(BaseModel):
    value: FiniteFloat


def recognises(document: Any) -> bool:
    measures = next(filter(None, document.values()), None) if isinstance(document, dict) else None
    first = next(iter(measures.values()), None) if isinstance(measures, dict) else None
    return isinstance(first, dict) and "value" in first


def read(document: Any, spelling: Spelling) -> Iterator[Record]:
    """Each measure is a metric under its own name, whichever others the benchmark has."""
    benchmarks = TypeAdapter(dict[str, dict[str, _Measure]]).validate_python(document)
    for case, measures in benchmarks.items():
        values = {_slug(name): measure.value for name, measure in measures.items()}
        if len(values) < len(measures):
            raise BadInput(f'"{case}" has a measure twice, in two spellings')
        names = [*(name for name in _UNITS if name in values), *sorted(values.keys() - _UNITS)]
        entries = [_entry(case, name, values[name]) for name in names]
        yield Record(f'"{case[:100]}"', entries, "it has no measure", case)


def _slug(name: str) -> str:
    return name.strip().lower().replace(" ", "-")


def _entry(case: str, name: str, value: float) -> Entry:
    metric, scale = measure_named(name, _UNITS.get(name, name))
    # A first metric is known again by its unit, so only one kind of time may become it.
    may_be_first = name == _LATENCY or metric.unit != "s"
    return Entry(case, value=value * scale, metric=metric, may_be_first=may_be_first)
