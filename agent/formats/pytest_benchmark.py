"""pytest-benchmark's JSON. A case is named by its node id, and its value is the median."""

import re
from typing import Any

from pydantic import BaseModel

from benchfleet.agent.formats.cpus import usual_arch
from benchfleet.agent.formats.entry import Duration, Entry, Items, KnownCpu, Moment, Origin, facts
from benchfleet.agent.formats.records import Record, with_namesakes_apart
from benchfleet.agent.formats.spelling import Spelling
from benchfleet.agent.machine.features import features_of
from benchfleet.agent.machine.model import CoreType, Cpu

_NO_NAME = ("", "unknown", "unversioned", "(unknown)")
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # In an id, it differs with every process.


class _Cpu(BaseModel):
    brand_raw: str | None = None
    brand: str | None = None  # Before py-cpuinfo 6.
    count: int | None = None
    flags: Items[str] = []


class _Machine(BaseModel):
    node: str | None = None
    machine: str = "unknown"
    system: str | None = None
    release: str | None = None
    python_implementation: str = "CPython"
    python_version: str | None = None
    python_compiler: str | None = None
    cpu: _Cpu | str = _Cpu()


class _Commit(BaseModel):
    id: str = ""
    time: Moment | None = None
    dirty: bool = False
    branch: str | None = None


class _Stats(BaseModel):
    median: Duration
    min: Duration | None = None
    data: Items[Duration] = []


class _Benchmark(BaseModel):
    fullname: str
    stats: _Stats


class _File(BaseModel):
    machine_info: _Machine
    commit_info: _Commit = _Commit()
    benchmarks: Items[_Benchmark]
    datetime: Moment | None = None


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "machine_info" in document


def read(document: Any, spelling: Spelling) -> list[Record]:
    file = _File.model_validate(document)
    machine, commit = file.machine_info, file.commit_info
    origin = Origin(
        node=machine.node,
        time=file.datetime,
        revision=None if commit.id in _NO_NAME else commit.id,
        branch=None if commit.branch in _NO_NAME else commit.branch,
        committed=commit.time,
        dirty=commit.dirty,
        cpu=_cpu(machine),
        environment=facts(
            os=machine.system,
            os_kernel=machine.release,
            python=_interpreter(machine),
            compiler=machine.python_compiler,
        ),
    )
    return with_namesakes_apart(Record.of(_entry(test, origin)) for test in file.benchmarks)


def _entry(test: _Benchmark, origin: Origin) -> Entry:
    name, stats = _MEMORY_ADDRESS.sub("", test.fullname), test.stats
    entry = Entry(name, origin, stats.median, samples=stats.data, suite=name.split("::")[0])
    entry.statistic, entry.least = "median", stats.min
    return entry


def _interpreter(machine: _Machine) -> str | None:
    """Return a version such as "3.12.4", or "pypy 3.10.14"."""
    name, version = machine.python_implementation.lower(), machine.python_version
    return f"{name} {version}" if version and name != "cpython" else version


def _cpu(machine: _Machine) -> KnownCpu | None:
    if isinstance(machine.cpu, str) or not (name := machine.cpu.brand_raw or machine.cpu.brand):
        return None
    arch = usual_arch(machine.machine)
    cpu = Cpu(arch, name, (CoreType(name, machine.cpu.count),), features_of(machine.cpu.flags))
    return KnownCpu(cpu.key, arch, name, cpu.features)
