"""What `doctor` finds: in the database, in the fleet and on this machine."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.folders import cache_folder
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.bench import describe
from benchfleet.agent.measure.host_lock import HostBusy, host_lock
from benchfleet.agent.measure.noise import NoiseWatch
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels.fingerprint import fingerprint
from benchfleet.orchestrator.store import latest, nodes, schema
from benchfleet.orchestrator.store.database import Database, DatabaseUnavailable, Transaction
from benchfleet.orchestrator.views import fleet, health

_LOW_DISK, _FULL_DISK = 2 << 30, 100 << 20
_BUSY, _WATCHED_SECONDS = 0.1, 1
# A fact of the environment, its quiet values, and what to do about another.
_QUIET = (
    ("governor", ("performance",), "set it to performance; on a Mac, turn off Low Power Mode"),
    ("boost", ("off",), "the clock follows the heat: turn it off for steadier results"),
    ("smt", ("off",), "keep other work off the machine, or turn it off"),
    ("power", ("mains",), "plug it in"),
)


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    found: str
    advice: str | None = None


def examine(url: str | None) -> list[Finding]:
    found: list[Finding] = []
    for check, findings in (
        ("database", _database(url)),
        ("disk", _disk()),
        ("versions", _this_machine()),
    ):
        try:
            found += findings
        except DatabaseUnavailable as error:
            advice = "check its URL, and that its server runs"
            found.append(Finding(check, Level.FAILED, str(error), advice))
        except (BenchfleetError, OSError) as error:
            found.append(Finding(check, Level.FAILED, str(error)))
    return found


def _database(url: str | None) -> Iterator[Finding]:
    with Database(url) as database, database.reading() as transaction:
        yield Finding("database", Level.OK, f"{database}, schema {schema.HEAD}")
        yield from _fleet(transaction)
        if database.on_sqlite:
            yield from _disk(Path(str(database.url.database)).absolute().parent)


def _fleet(transaction: Transaction) -> Iterator[Finding]:
    known = nodes.list_nodes(transaction)
    rows = fleet.node_rows(transaction, known, latest.latest(transaction))
    troubles, online = health.fleet_troubles(transaction, rows), [it for it in known if it.online]
    if not troubles:
        yield Finding("fleet", Level.OK, f"{len(online)} online" if online else "there is none")
    for it in troubles:
        yield Finding("fleet", Level.FAILED if it.grave else Level.WARNING, it.what, it.advice)
    others = defaultdict(list)
    for node in online:
        if (kernels := node.environment.get("kernels")) != fingerprint():
            others[kernels].append(node.name)
    for kernels, names in others.items():
        found = (
            f"the kernels of {', '.join(names)} are {kernels}, and this machine's {fingerprint()}"
        )
        yield Finding("versions", Level.WARNING, found, "install the same benchfleet everywhere")


def _disk(folder: Path | None = None) -> Iterator[Finding]:
    free = shutil.disk_usage(folder := folder or cache_folder()).free
    level = Level.FAILED if free < _FULL_DISK else Level.WARNING if free < _LOW_DISK else Level.OK
    advice = None if level == Level.OK else "make room, or run `benchfleet db prune`"
    yield Finding("disk", level, f"{free / 2**30:.1f} GiB free for {folder}", advice)


def _this_machine() -> Iterator[Finding]:
    try:
        with host_lock(wait=False):
            yield from _at_rest()
    except HostBusy:
        yield Finding("noise", Level.OK, "this machine is being measured, so it is left alone")


def _at_rest() -> Iterator[Finding]:
    machine = describe(node := NodeSettings(), fresh_gpus=True)
    facts = machine.environment
    versions = "".join(f", {it} {facts[it]}" for it in ("python", "numba", "wgpu") if it in facts)
    yield Finding("versions", Level.OK, f"benchfleet {VERSION}{versions}")
    if "wgpu" in facts and machine.no_adapters:
        yield Finding("gpu", Level.WARNING, machine.no_adapters, "check the GPU's driver")
    noisy = [Finding("noise", Level.WARNING, *it) for it in _noise(machine, node)]
    yield from noisy or [Finding("noise", Level.OK, "nothing here is known to cause any")]


def _noise(machine: Machine, node: NodeSettings) -> Iterator[tuple[str, str]]:
    watch = NoiseWatch(node.cpus)
    time.sleep(_WATCHED_SECONDS)
    noise = watch.result()
    if noise.load > _BUSY:
        yield f"other processes take {noise.load:.0%} of the CPUs", "stop them while it measures"
    if "hypervisor" in machine.cpu.flags or noise.steal:
        stolen = f", whose host takes {noise.steal:.0%} of the CPUs" * (noise.steal >= 0.01)
        found = f"it is a virtual machine{stolen}"
        yield found, "prefer bare metal for histories; a gate copes"
    if machine.cpu_quota and machine.cpu_quota < len(node.cpus):
        yield f"a quota of {machine.cpu_quota} CPUs can pause it", "limit it by a cpuset instead"
    for name, quiet, advice in _QUIET:
        if (fact := machine.environment.get(name)) and fact not in quiet:
            yield f"{name} is {fact}", advice
