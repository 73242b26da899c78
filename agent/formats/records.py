"""How readers account for what a file holds, so that nothing is dropped unsaid.

A reader yields a Record for everything that looks like a result or a failure, whether or not it
can be stored. `accounted` passes on each record's entries, and names a record that has none.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import LARGEST, Entry, Remark, Remarks
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.names import check_name, storable, told_apart


class Record(NamedTuple):
    """A line, a row or an object of a file; or all the repetitions of one benchmark."""

    place: str  # Where it is, such as "line 7".
    entries: Sequence[Entry] = ()
    why_not: str = "it holds no result"  # Said if it has no entries.
    case: str | None = None  # The benchmark that is then left without a result.

    @classmethod
    def of(cls, first: Entry, *further: Entry) -> "Record":
        """Return a record that is known by its case's name."""
        return cls(f'"{first.case[:100]}"', (first, *further))


def failed(case: str, reason: str) -> Entry:
    return Entry(case, status=Status.FAILED, reason=reason)


def with_namesakes_apart(records: Iterable[Record]) -> list[Record]:
    """Number the records that have the same name and origin, since they are two benchmarks."""
    records, namesakes = list(records), defaultdict(list)
    for record in records:
        if record.entries:
            origin = record.entries[0].origin
            where = origin.node, origin.cpu, origin.device, origin.revision
            facts = tuple((origin.environment or {}).items())
            namesakes[record.entries[0].case, where, facts].append(record)
    for (case, _, _), group in namesakes.items():
        for name, record in zip(told_apart([case] * len(group)), group, strict=True):
            for entry in record.entries:
                entry.case = name
    return records


def accounted(records: Iterable[Record], remark: Remarks) -> Iterator[Entry]:
    """Yield every record's entries, checked. What is left out becomes a remark."""
    for record in records:
        if not record.entries:
            said = f"{record.place} was skipped: {record.why_not}"
            if record.case and record.case[:100] not in said:
                said += f' (in "{record.case[:100]}")'
            remark(Remark(storable(said), record.case))
        for entry in record.entries:
            try:
                _check(entry)
            except BadInput as error:
                raise BadInput(storable(f"{record.place}: {error}")) from None
            for name in drop_odd_counters(entry):
                remark(Remark(storable(f'the counter "{name}" was skipped where it is no number')))
            entry.reason = entry.reason and storable(entry.reason)
            entry.warning = entry.warning and storable(entry.warning)
            yield entry


def drop_odd_counters(entry: Entry) -> list[str]:
    """Remove the counters that are NaN or infinite, and return their names."""
    counters = entry.counters or {}
    if odd := [name for name, value in counters.items() if not abs(value) < LARGEST]:
        entry.counters = {name: value for name, value in counters.items() if name not in odd}
        entry.counters = entry.counters or None
    return odd


def _check(entry: Entry) -> None:
    """Refuse a result that could not be stored, or that would break what reads it later."""
    origin, cpu, device = entry.origin, entry.origin.cpu, entry.origin.device
    _check_names("the case's name", entry.case)
    _check_names("the unit", entry.metric.unit, entry.metric.name)
    where = (origin.node, origin.revision, origin.project, origin.branch, entry.suite)
    _check_names("a name", *(name or None for name in where))
    if cpu:
        _check_names("a name of the cpu", cpu.key, cpu.arch, cpu.name, *cpu.features)
    if device:
        _check_names("a name of the device", device.name, device.key)
    if entry.params:
        _check_names("a parameter", *(str(value) or None for value in entry.params.values()))
    texts = "".join([*(origin.environment or {}).values(), *(entry.counters or ())])
    if texts and storable(texts) != texts:
        raise BadInput("a counter's name or a fact of its origin has a NUL, or is not Unicode")
    for number in (entry.value, entry.least, *entry.rates.values()):
        if number and not 1 / LARGEST < abs(number) < LARGEST:
            raise BadInput(f"{number:g} is out of range")
    if not all(abs(sample) < LARGEST for sample in entry.samples):
        raise BadInput("one of its samples is out of range")
    if entry.value and entry.value < 0 and entry.metric.unit == "s":
        raise BadInput("its time is negative")


@lru_cache(maxsize=4096)  # Most rows repeat the names of earlier ones.
def _check_names(what: str, *names: str | None) -> None:
    for name in names:
        if name is not None:
            check_name(name, what)
