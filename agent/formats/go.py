"""What `go test -bench` prints. A case's value is the median of its lines."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import median
from typing import NamedTuple

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.entry import Entry, KnownCpu, Origin, facts
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import ALLOCATIONS

_NAME = re.compile(r"Benchmark(?![a-z])\S*")
_FIGURES = re.compile(
    r"(?:^|\s)(\d+)\s+([-+\d.eE]+ +[^\s\d]\S*(?:\s+(?:[-+\d.eE]+|NaN|.Inf) +\S+)*)$"
)
_ENDING = re.compile(r"--- (FAIL|SKIP): (Benchmark\S*)")
_SETTING = re.compile(r"(goos|goarch|pkg|cpu|commit|branch): *(.*)")
_LOGGED = re.compile(r"\S+\.go:\d+: ")
_THREADS = re.compile(r"-(\d+)$")
_ARCHES = {"amd64": "x86_64", "arm64": "aarch64"}


class Line(NamedTuple):
    name: str
    calls: int = 0
    figures: dict[str, float] = {}  # noqa: RUF012 (by unit)
    status: Status = Status.OK
    settings: dict[str, str] = {}  # noqa: RUF012


def lines(printed: Iterable[str]) -> Iterator[Line]:
    """Yield each result. What a benchmark prints itself may part its name from its figures."""
    settings, name = dict[str, str](), ""
    for text in map(str.strip, printed):
        if _LOGGED.match(text):
            continue
        if setting := _SETTING.fullmatch(text):
            settings = {**settings, setting[1]: setting[2]}
        elif ending := _ENDING.search(text):
            status = Status.FAILED if ending[1] == "FAIL" else Status.SKIPPED
            yield Line(ending[2], status=status, settings=settings)
            name = ""
        else:
            name = named[0] if (named := _NAME.search(text)) and _is_result(text, named) else name
            if name and (found := _FIGURES.search(text[-1000:])):
                words = found[2].split()
                try:
                    figures = dict(zip(words[1::2], map(float, words[::2]), strict=True))
                except ValueError:
                    continue
                yield Line(name, int(found[1]), figures, settings=settings)
                name = ""


def _is_result(text: str, name: re.Match[str]) -> bool:
    return not name.start() or (
        text[name.end() :].lstrip(" ").startswith("\t") and "---" not in text
    )


def printed_in_json(events: Iterable[str]) -> list[str]:
    """Return the text that `go test -json` has cut into events."""
    by_package = defaultdict(list)
    for event in (json.loads(line) for line in events if line.startswith("{")):
        by_package[str(event.get("Package"))].append(str(event.get("Output", "")))
    return [line for parts in by_package.values() for line in "".join(parts).splitlines()]


def read(printed: Iterable[str]) -> list[Entry]:
    found = list(lines(printed))
    # Go ends a name with the number of CPUs. Unless the file has several, that is no part of it.
    endings = {_threads(line.name) for line in found if line.figures}
    threads = endings.pop() if len(endings) == 1 else None
    groups = defaultdict(list)
    for line in found:
        name = line.name.removesuffix(f"-{threads}")
        groups[line.settings.get("pkg", ""), name, line.settings.get("commit")].append(line)
    packages = Counter(name for _, name in {key[:2] for key in groups})
    entries = []
    for (package, name, _), own in groups.items():
        entries += _entries(f"{package}/{name}" if packages[name] > 1 else name, own, threads)
    return entries


def _threads(name: str) -> int | None:
    return int(ending[1]) if (ending := _THREADS.search(name)) and len(ending[1]) < 4 else None


def _entries(case: str, own: list[Line], threads: int | None) -> list[Entry]:
    origin = _origin(own[0].settings, threads)
    if ended := next((line for line in own if line.status != Status.OK), None):
        return [
            Entry(case, origin, status=ended.status, reason=f"go test reports it {ended.status}")
        ]
    by_unit = defaultdict[str, list[float]](list)
    for unit, value in (figure for line in own for figure in line.figures.items()):
        by_unit[unit] += [value] if math.isfinite(value) else []
    unit = "ns/op" if "ns/op" in by_unit else next(iter(by_unit))
    metric, scale = metric_for(unit, "")
    if not (samples := [value * scale for value in by_unit.pop(unit)]):
        raise BadInput(f'"{case}" has no finite value')
    others = {unit: median(values) for unit, values in by_unit.items() if values}
    rates = {"bytes/s": others.pop("MB/s") * 1e6} if "MB/s" in others else {}
    counted = (
        [Entry(case, origin, others.pop("allocs/op"), ALLOCATIONS)] if "allocs/op" in others else []
    )
    more = {"samples": samples, "rates": rates, "counters": others, "threads": threads or None}
    return [Entry(case, origin, median(samples), metric, **more), *counted]  # type: ignore[arg-type]


def _origin(settings: dict[str, str], threads: int | None) -> Origin:
    """Its `program` keeps apart the namesakes in other files: see store/variants.py."""
    program = settings.get("pkg", "go") + (f"-{threads}" if threads else "")
    arch, model = settings.get("goarch", "unknown"), settings.get("cpu")
    return Origin(
        revision=settings.get("commit") or None,
        branch=settings.get("branch") or None,
        cpu=KnownCpu.named(model, _ARCHES.get(arch, arch)) if model else None,
        environment=facts(os=settings.get("goos"), program=program),
    )
