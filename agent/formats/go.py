"""What `go test -bench` prints. A case's value is the median of its lines."""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from statistics import median
from typing import NamedTuple

from benchfleet.agent.formats.cpus import named_cpu
from benchfleet.agent.formats.entry import Entry, Origin, facts, in_utc
from benchfleet.agent.formats.go_lines import Line, Scanner
from benchfleet.agent.formats.records import Record
from benchfleet.agent.formats.units import measure_named, metric_for
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import ALLOCATIONS

__all__ = ["Harness", "Line", "lines"]

_THREADS = re.compile(r"-([0-9]{1,3})$")
_GO_VERSION = re.compile(r"(devel )?(go)?\d+\.\d+.*")
_OF_MEMORY = ("B/op", "allocs/op")


class _Machine(NamedTuple):
    node: str
    system: str
    arch: str
    cpu: str


class _Place(NamedTuple):
    """What the `key: value` lines above a result say."""

    machine: _Machine
    package: str
    commit: str
    branch: str
    committed: datetime | None
    time: datetime | None
    go: str
    others: tuple[tuple[str, str], ...]


@dataclass(slots=True)
class _Runs:
    """All the lines of one benchmark in one place."""

    values: "dict[str, array[float]]" = field(default_factory=dict)  # By unit.
    ending: Line | None = None  # The first that failed; or else that was skipped.

    def add(self, line: Line) -> None:
        for unit, value in line.figures.items():
            self.values.setdefault(unit, array("d")).append(value)
        if line.status != Status.OK and not (self.ending and self.ending.status.broken):
            self.ending = line


def lines(printed: Iterable[str]) -> list[Line]:
    """Return how each run of a benchmark ended."""
    scanner = Scanner()
    for number, text in enumerate(printed, 1):
        scanner.take(number, text.rstrip("\r\n"))
    scanner.end()
    return scanner.found


class Harness:
    """Collects Go's results from console output: see console.py."""

    def __init__(self) -> None:
        self._scanner = Scanner()
        self._runs = defaultdict[tuple[_Place, str], _Runs](_Runs)
        self._last: tuple[Mapping[str, str], _Place] = {}, _place({})

    @property
    def busy(self) -> bool:
        return self._scanner.busy

    def take(self, number: int, text: str, whole: bool) -> bool:
        taken = self._scanner.take(number, text, whole)
        if self._scanner.found and self._scanner.found[-1].status == Status.OK:
            self._collect()  # A failure waits, since its message follows it.
        return taken

    def _collect(self) -> None:
        for line in self._scanner.found:
            if line.settings is not self._last[0]:
                self._last = line.settings, _place(line.settings)
            self._runs[self._last[1], line.name].add(line)
        self._scanner.found.clear()

    def records(self) -> Iterator[Record]:
        self._scanner.end()
        self._collect()
        threads, merged = self._threads(), dict[tuple[_Place, str], _Runs]()
        for (place, name), runs in self._runs.items():
            # A failure in a benchmark's first run comes without the suffix.
            same = merged.setdefault((place, name.removesuffix(f"-{threads[place.machine]}")), runs)
            same.values, same.ending = same.values or runs.values, same.ending or runs.ending
        systems = {(place.machine.system, place.machine.arch) for place, _ in merged}
        for (place, name), case in _names(merged).items():
            origin = _origin(place, threads[place.machine], len(systems) > 1)
            first, *further = _entries(case, merged[place, name], origin, self._scanner.directions)
            first.threads = threads[place.machine]
            yield Record.of(first, *further)
        yield from self._scanner.left_out

    def _threads(self) -> dict[_Machine, int | None]:
        """Return the number of CPUs with which Go ends every name of a machine, if it is one."""
        measured = defaultdict[_Machine, set[int | None]](set)
        every = defaultdict[_Machine, set[int | None]](set)
        for (place, name), runs in self._runs.items():
            count = int(suffix[1]) if (suffix := _THREADS.search(name)) else None
            every[place.machine] |= {count} - {None}
            measured[place.machine] |= {count} if runs.values else set()
        counts = {machine: measured[machine] or every[machine] for machine in every}
        return {
            machine: found.pop() or None if len(found) == 1 else None
            for machine, found in counts.items()
        }


def _place(settings: Mapping[str, str]) -> _Place:
    rest = {key: value for key, value in settings.items() if value}

    def text(*keys: str) -> str:
        return next(filter(None, [rest.pop(key, "") for key in keys]), "")

    def moment(*keys: str) -> datetime | None:
        with suppress(ValueError, OverflowError):
            return in_utc(datetime.fromisoformat(text(*keys)))
        return None

    if not _GO_VERSION.fullmatch(rest.get("go", "")):  # As in "go: downloading".
        rest.pop("go", None)
    node = text("node", "host", "hostname", "machine")
    return _Place(
        machine=_Machine(node, text("goos"), text("goarch"), text("cpu")),
        package=text("pkg"),
        commit=text("commit", "revision"),
        branch=text("branch"),
        committed=moment("commit-time", "commit-date"),
        time=moment("date", "time", "runstamp"),
        go=text("go", "goversion", "go-version"),
        others=tuple(sorted(rest.items())),
    )


def _names(found: Iterable[tuple[_Place, str]]) -> dict[tuple[_Place, str], str]:
    """Return each result's case. It has a package or a setting only if that tells two apart."""
    packages = Counter(name for _, name in {(place.package, name) for place, name in found})
    alike, names = defaultdict(list), {}
    for place, name in found:
        alike[place._replace(others=(), time=None), name].append(place)
    for (common, name), places in alike.items():
        shared = set(places[0].others).intersection(*(place.others for place in places))
        prefix = f"{common.package}/" if packages[name] > 1 and common.package else ""
        for place in places:
            differing = (
                f"/{key}={value}" for key, value in place.others if (key, value) not in shared
            )
            names[place, name] = prefix + name + "".join(differing)
    return names


def _origin(place: _Place, threads: int | None, several_systems: bool) -> Origin:
    """Its `program` keeps apart the namesakes in other files: see store/variants.py."""
    node, system, arch, cpu = place.machine
    program = (place.package or "go") + (f"-{threads}" if threads else "")
    cpu = cpu or (f"unnamed cpu under {system}" if several_systems and system else "")
    return Origin(
        node=node or None,
        time=place.time,
        revision=place.commit or None,
        branch=place.branch or None,
        committed=place.committed,
        cpu=named_cpu(cpu, arch),
        environment=facts(os=system, go=place.go, program=program),
    )


def _entries(case: str, runs: _Runs, origin: Origin, directions: Mapping[str, str]) -> list[Entry]:
    """Return a benchmark's time, and each other figure that is a metric. The rest are counters."""
    if (ending := runs.ending) and (ending.status.broken or not runs.values):
        return [Entry(case, origin, status=ending.status, reason=ending.reason)]
    finite = {unit: list(filter(math.isfinite, values)) for unit, values in runs.values.items()}
    medians = {unit: median(values) if values else math.nan for unit, values in finite.items()}
    timed = next((unit for unit in ("ns/op", "sec/op") if unit in finite), None)
    # A benchmark that hides its time is watched in all that it does report.
    watched = [unit for unit in finite if unit in directions or not timed]
    watched = [unit for unit in watched if unit not in (timed, "allocs/op") and finite[unit]]
    entries = []
    if timed and finite[timed]:
        metric, scale = metric_for(timed, directions.get(timed, ""))
        samples = [value * scale for value in finite[timed]]
        entries.append(Entry(case, origin, median(samples), metric, samples=samples))
        entries[0].statistic = "median"
    for unit in sorted(watched, key=_OF_MEMORY.__contains__):
        metric, scale = measure_named(unit, unit, directions.get(unit, ""))
        samples = [value * scale for value in finite[unit]]
        entries.append(Entry(case, origin, median(samples), metric, samples=samples))
        entries[-1].may_be_first = not timed and metric.unit != "s"
    if finite.get("allocs/op"):
        entries.append(Entry(case, origin, medians.pop("allocs/op"), ALLOCATIONS))
    if not entries or (timed and not finite[timed]):
        return [Entry(case, origin, status=Status.FAILED, reason="its figure is not a number")]
    medians.pop(timed or "", None)
    rates = {"bytes/s": medians.pop("MB/s") * 1e6} if timed and finite.get("MB/s") else {}
    return [replace(entries[0], rates=rates, counters=medians), *entries[1:]]
