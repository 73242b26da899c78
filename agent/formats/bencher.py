"""Bencher Metric Format. It names measures and not units, so these are Bencher's defaults."""

from typing import Any

from pydantic import BaseModel, FiniteFloat, TypeAdapter

from benchfleet.agent.formats.entry import Entry
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.metrics import COUNTER

_UNITS = {"latency": "ns", "throughput": "ops/s", "build-time": "s", "file-size": "B"}


class _Measure(BaseModel):
    value: FiniteFloat


def recognises(document: Any) -> bool:
    measures = next(iter(document.values()), None) if isinstance(document, dict) else None
    first = next(iter(measures.values()), None) if isinstance(measures, dict) else None
    return isinstance(first, dict) and "value" in first


def read(document: Any, spelling: Spelling) -> list[Entry]:
    """A case's first metric is the first of _UNITS that it has. The others keep their names."""
    entries = []
    for case, own in TypeAdapter(dict[str, dict[str, _Measure]]).validate_python(document).items():
        values = {
            name.strip().lower().replace(" ", "-"): measure.value for name, measure in own.items()
        }
        names = [*(name for name in _UNITS if name in values), *sorted(values.keys() - _UNITS)]
        for name in names:
            further = None if name == names[0] else f"{name}, {COUNTER}"
            metric, scale = metric_for(_UNITS.get(name, name), "", further)
            entries.append(Entry(case, value=values[name] * scale, metric=metric))
    return entries
