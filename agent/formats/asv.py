"""asv's results, in formats 1 and 2: benchmarks.json, and a folder for each machine."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, FiniteFloat, TypeAdapter

from benchfleet.agent.errors import BadInput
from benchfleet.agent.formats.cpus import named_cpu
from benchfleet.agent.formats.entry import (
    UNPROBED,
    Entry,
    Items,
    KnownCpu,
    Milliseconds,
    Origin,
    facts,
    from_milliseconds,
)
from benchfleet.agent.formats.faults import explained
from benchfleet.agent.formats.records import Record
from benchfleet.agent.formats.units import metric_for
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.metrics import Metric

SUITE = "asv"  # As `init` names it.

_UNITS = {"time": "seconds", "timeraw": "seconds", "mem": "bytes", "peakmem": "bytes"}
_NO_RESULTS = ("benchmarks.json", "machine.json")


class _Head(BaseModel):
    commit_hash: str
    date: Milliseconds  # The commit's.
    env_name: str = ""
    python: str | float = ""
    params: dict[str, Any] = {}
    requirements: dict[str, Any] = {}


class _Row(BaseModel):
    result: Items[float | None] | float | None = None
    params: Items[Items[str]] | None = None
    version: str | None = None
    started_at: Milliseconds | None = None
    samples: Items[Items[FiniteFloat] | FiniteFloat | None] | None = None
    stats_number: Any = None  # The calls in a sample, for each set of parameters.
    stats: Any = None  # Format 1 has that in here.

    def times_single_calls(self, index: int) -> bool:
        listed = self.stats_number or self.stats
        found = listed[index] if isinstance(listed, list) and index < len(listed) else None
        return (found.get("number") if isinstance(found, dict) else found) in (None, 1)


class _Body(BaseModel):
    results: dict[str, Any]
    result_columns: list[str] | None = None
    started_at: dict[str, Any] = {}  # Format 1 has these two apart from the results.
    benchmark_version: dict[str, Any] = {}


class _Described(BaseModel):
    unit: str | None = None
    version: str | None = None


class _File(NamedTuple):
    date: float
    machine: str
    environment: str
    commit: str
    path: Path
    measured: float


def metric_in(unit: str) -> tuple[Metric, float]:
    """Return the metric of a benchmark with this unit, and the factor into the metric's."""
    return metric_for({"bytes": "B", "": "unit"}.get(unit.strip(), unit), "")


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"commit_hash", "results"} <= document.keys()


def machine_folders(top: Path) -> list[Path]:
    """Return the machines' folders in or below a folder, which may itself be one."""
    places = ("", "*/", "results/*/", ".asv/results/*/")
    found = (sorted(file.parent for file in top.glob(f"{place}machine.json")) for place in places)
    return next(filter(None, found), [])


def result_files(folders: Sequence[Path]) -> list[Path]:
    files = (file for folder in folders for file in sorted(folder.glob("*.json")))
    return [file for file in files if file.name not in _NO_RESULTS and file.name[0] != "."]


def files_beside(top: Path) -> list[Path]:
    """Return the files that may be opened, beside the machines' results."""
    machines = machine_folders(top)
    described = [folder.parent / "benchmarks.json" for folder in machines]
    return [*(folder / "machine.json" for folder in machines), *described, *_strays(top)]


def _strays(top: Path) -> list[Path]:
    """Return a file from each folder beside the machines' that has no machine.json."""
    machines = machine_folders(top)
    beside = {*machines[0].parent.glob("*/")} - {*machines} if machines != [top] else ()
    return [file for folder in sorted(beside) for file in result_files([folder])[:1]]


def read_folders(top: Path) -> Iterator[Record]:
    yield from read(result_files(machine_folders(top)))
    for file in _strays(top):
        yield Record(f"the folder {file.parent.name}", why_not="it has no machine.json")


def read(paths: Sequence[Path]) -> Iterator[Record]:
    """Yield the results of these files in the order of their commits' dates."""
    files, described = sorted(map(_file, paths)), _described(paths[0]) if paths else {}
    endings, cpus = _endings(files), dict[str, KnownCpu]()
    for file in files:
        with explained(Path(*file.path.parts[-2:])):
            document = json.loads(file.path.read_bytes())
            head, rows = _Head.model_validate(document), _rows(_Body.model_validate(document))
            origin = _origin(head, file.machine)
            cpu = _cpu(head, file.machine)
            first = cpus.setdefault(file.machine, cpu)
            # Runners in a cloud share a machine's name, and differ in their cpus.
            is_another = "unknown" not in (cpu.name, first.name) and cpu.name != first.name
            origin = replace(origin, cpu=named_cpu(cpu.name, cpu.arch) if is_another else first)
            ending = endings[file.machine, file.environment]
            entries = {
                name: list(_entries(name, ending, row, described.get(name, _Described()), origin))
                for name, row in rows.items()
            }
        for name, found in entries.items():
            place = f'"{name[:100]}" in {file.path.name}'
            yield Record(place, found, "one of its parameters has no values", f"{SUITE}/{name}")


def _file(path: Path) -> _File:
    with explained(Path(*path.parts[-2:])):
        document = json.loads(path.read_bytes())
        head = _Head.model_validate(document)
        if (version := document.get("version", 1)) not in (1, 2):
            raise BadInput(f"it is in asv's format {version}, and benchfleet reads 1 and 2")
        rows = _rows(_Body.model_validate(document)).values()
    started = min((row.started_at for row in rows if row.started_at), default=None)
    machine = str(head.params.get("machine") or path.absolute().parent.name)
    environment = head.env_name or path.stem.partition("-")[2]
    return _File(head.date, machine, environment, head.commit_hash, path, started or head.date)


def _described(result: Path) -> dict[str, _Described]:
    """Return what benchmarks.json says of each benchmark. Without it, names show most units."""
    if not (path := result.absolute().parent.parent / "benchmarks.json").is_file():
        return {}
    with explained(Path(path.name)):
        known = TypeAdapter(dict[str, _Described | int]).validate_python(
            json.loads(path.read_bytes())
        )
    return {name: value for name, value in known.items() if isinstance(value, _Described)}


def _endings(files: Sequence[_File]) -> dict[tuple[str, str], str]:
    """Return what ends the names of each environment's cases, on each machine.

    One that mostly measures commits of its own took over from the last, and the history goes on.
    """
    commits, plain, endings = defaultdict(set), defaultdict[str, set[str]](set), {}
    for file in sorted(files, key=lambda file: file.measured):  # So a later one takes no name.
        commits[file.machine, file.environment].add(file.commit)
    for (machine, environment), measured in commits.items():
        beside = 2 * len(measured & plain[machine]) > len(measured)
        endings[machine, environment] = f"/env={environment}" if beside else ""
        plain[machine] |= set() if beside else measured
    return endings


def _rows(body: _Body) -> dict[str, _Row]:
    def columns(name: str, row: Any) -> Any:
        if body.result_columns and isinstance(row, list):
            return dict(zip(body.result_columns, row, strict=False))
        apart = {
            "started_at": body.started_at.get(name),
            "version": body.benchmark_version.get(name),
        }
        return apart | (row if isinstance(row, dict) else {"result": row})

    return _ROWS.validate_python({name: columns(name, row) for name, row in body.results.items()})


_ROWS = TypeAdapter(dict[str, _Row])


def _cpu(head: _Head, machine: str) -> KnownCpu:
    name, arch = (str(head.params.get(key) or "unknown") for key in ("cpu", "arch"))
    return KnownCpu(UNPROBED + machine, arch, name)


def _origin(head: _Head, machine: str) -> Origin:
    """The environment names asv, whose medians lie a little above benchfleet's least times."""
    known = {name: head.params.get(name) for name in ("os", "cpu", "ram")}
    python = str(head.python) if str(head.python)[:1].isdigit() else None  # It may be a path.
    packages = " ".join(f"{name}={pin}" for name, pin in sorted(head.requirements.items()) if pin)
    environment = facts(harness="asv", python=python, packages=packages, **known)
    date = from_milliseconds(head.date)
    return Origin(None, machine, date, head.commit_hash, committed=date, environment=environment)


def _entries(
    name: str, ending: str, row: _Row, described: _Described, origin: Origin
) -> Iterator[Entry]:
    kind = name.rpartition(".")[2].partition("_")[0]
    metric, scale = metric_in(described.unit or _UNITS.get(kind, "unit"))
    changes: dict[str, Any] = {"time": from_milliseconds(row.started_at)} if row.started_at else {}
    if row.version and described.version not in (None, row.version):  # It has been edited since.
        environment: Mapping[str, str] = origin.environment or {}
        changes["environment"] = {**environment, "benchmark_version": row.version[:12]}
    origin, count = replace(origin, **changes), math.prod(map(len, row.params or ()))
    values = row.result if isinstance(row.result, list) else [row.result] * min(count, 100_000)
    if len(values) != count:
        raise BadInput(f'"{name}" has {len(values)} results for {count} sets of parameters')
    samples = row.samples or []
    for index, (chosen, value) in enumerate(zip(product(*row.params or ()), values, strict=True)):
        case = (
            f"{SUITE}/{name}({', '.join(chosen)}){ending}" if chosen else f"{SUITE}/{name}{ending}"
        )
        entry = Entry(case, origin, metric=metric)
        if value is None or math.isinf(value):
            entry.status, entry.reason = Status.FAILED, "asv recorded a failure"
        elif math.isnan(value):
            entry.status, entry.reason = Status.SKIPPED, "asv skipped it"
        else:
            taken = samples[index] if index < len(samples) else None
            entry.value = value * scale
            entry.samples = [sample * scale for sample in taken] if isinstance(taken, list) else ()
            if kind in ("time", "timeraw"):
                entry.statistic = "median"
                single = row.times_single_calls(index)
                entry.least = min(entry.samples, default=None) if single else None
        yield entry
