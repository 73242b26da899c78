"""What `doctor` finds: in the database, in the fleet and on this machine."""

import shlex
import shutil
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchfleet.agent import VERSION
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.folders import cache_folder
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.host_lock import HostBusy, host_lock
from benchfleet.agent.measure.kernel_runner import KernelRunner
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.noise import NoiseWatch
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog
from benchfleet.kernels.fingerprint import fingerprint
from benchfleet.kernels.gpu.names import gpu_names
from benchfleet.orchestrator.model.nodes import Check, Level
from benchfleet.orchestrator.services import Service
from benchfleet.orchestrator.store import schema
from benchfleet.orchestrator.store.database import DatabaseUnavailable

_LOW_DISK, _FULL_DISK = 2 << 30, 100 << 20  # A build may need the first, and any run the second.
_BUSY, _WATCHED_SECONDS = 0.1, 1  # The share of the CPUs that others may take meanwhile.
# A fact of the environment, its quiet values, and what to do about another.
_QUIET = (
    ("governor", ("performance",), "set it to performance; on a Mac, turn off Low Power Mode"),
    ("boost", ("off",), "the clock follows the heat: turn it off for steadier results"),
    ("smt", ("off",), "keep other work off the machine, or turn it off"),
    ("power", ("mains",), "plug it in"),
)
_GPU_TRIALS = {  # A small case for each package that drives a GPU.
    "wgpu": "unary/abs/f32/1024",
    "torch": "matmul/torch/f32/64x64x64",
    "triton": "unary/abs/f32/1024/backend=triton",
}


class Doctor(Service):
    def examine(self) -> list[Check]:
        found: list[Check] = []
        parts = {"database": self._database_and_fleet(), "disk": _disk(), "versions": _this_host()}
        for name, checks in parts.items():
            try:
                found += checks
            except (BenchfleetError, OSError) as error:
                away = isinstance(error, DatabaseUnavailable)
                advice = "check its URL, and that its server runs" if away else None
                found.append(Check(name, Level.FAILED, str(error), advice))
        return found

    def of_the_lab(self) -> list[Check]:
        return list(self._database_and_fleet())

    def _database_and_fleet(self) -> Iterator[Check]:
        where = "the server's" if self._database.caller else self._database
        yield Check("database", Level.OK, f"{where}, schema {schema.HEAD}")
        status, others = self._lab.nodes.status(), defaultdict(list)
        online = [node for node in status.nodes if node.online]
        in_slurm = sum(node.state in ("standby", "waiting") for node in status.nodes)
        summary = f"{len(online)} online" + f", {in_slurm} in Slurm" * bool(in_slurm)
        summary = summary if online or in_slurm else "there is none"
        yield from status.problems or [Check("fleet", Level.OK, summary)]
        for node in online:
            if (kernels := node.environment.get("kernels")) != fingerprint():
                others[kernels].append(node.name)
        for kernels, names in others.items():
            found = f"the kernels of {', '.join(names)} are {kernels}"
            found += f", and this machine's {fingerprint()}"
            yield Check("versions", Level.WARNING, found, "install the same benchfleet everywhere")
        if self._database.on_sqlite:
            folder = Path(str(self._database.url.database)).absolute().parent
            yield from _disk(folder, "the server's database" if self._database.caller else None)
            if not self._database.caller:
                yield from _privacy(Path(str(self._database.url.database)).resolve())


def _privacy(file: Path) -> Iterator[Check]:
    """Warn of a database that the user placed, whose rights benchfleet therefore leaves alone."""
    can_be_reached = all(folder.stat().st_mode & stat.S_IXOTH for folder in file.parents)
    if can_be_reached and file.stat().st_mode & stat.S_IROTH:
        found = "every user of this machine can read it, and it holds projects' sources"
        yield Check("database", Level.WARNING, found, f"chmod o= {shlex.quote(str(file))}*")


def _disk(folder: Path | None = None, name: str | None = None) -> Iterator[Check]:
    free = shutil.disk_usage(folder := folder or cache_folder()).free
    level = Level.FAILED if free < _FULL_DISK else Level.WARNING if free < _LOW_DISK else Level.OK
    advice = None if level == Level.OK else "make room, or run `benchfleet db prune`"
    yield Check("disk", level, f"{free / 2**30:.1f} GiB free for {name or folder}", advice)


def _this_host() -> Iterator[Check]:
    try:
        with host_lock(wait=False):
            yield from _at_rest()
    except HostBusy:
        yield Check("noise", Level.OK, "this machine is being measured, so it is left alone")


def _at_rest() -> Iterator[Check]:
    machine = describe(node := NodeSettings(), fresh_gpus=True)
    facts = machine.environment
    versions = [f"{name} {facts[name]}" for name in ("python", "numba", "wgpu") if name in facts]
    yield Check("versions", Level.OK, ", ".join([f"benchfleet {VERSION}", *versions]))
    if "wgpu" in facts and machine.no_adapters:
        yield Check("gpu", Level.WARNING, machine.no_adapters, "check the GPU's driver")
    yield from _gpus(machine, node)
    noisy = [Check("noise", Level.WARNING, *cause) for cause in _noise(machine, node)]
    yield from noisy or [Check("noise", Level.OK, "nothing here is known to cause any")]


def _gpus(machine: Machine, node: NodeSettings) -> Iterator[Check]:
    """Run a small case with each installed package on each GPU, and say what stops any."""
    installed = [package for package in _GPU_TRIALS if package in machine.environment]
    for device, gpu in zip(gpu_names(len(machine.gpus)), machine.gpus, strict=False):
        by_obstacle = defaultdict(list)
        with KernelRunner(node, machine) as runner:
            for package in installed:
                tried = runner.check(catalog.parse(f"{_GPU_TRIALS[package]}/device={device}"))
                by_obstacle[None if tried.status == Status.OK else tried.reason].append(package)
        if working := by_obstacle.pop(None, None):
            yield Check("gpu", Level.OK, f"{device}, {gpu.name}, works with {', '.join(working)}")
        for obstacle, packages in by_obstacle.items():
            found = f"{device}, {gpu.name}, does not work with {' or '.join(packages)}"
            yield Check("gpu", Level.WARNING, found, obstacle)


def _noise(machine: Machine, node: NodeSettings) -> Iterator[tuple[str, str]]:
    watch = NoiseWatch(node.cpus)
    time.sleep(_WATCHED_SECONDS)
    noise = watch.result()
    if noise.load > _BUSY:
        yield f"other processes take {noise.load:.0%} of the CPUs", "stop them while it measures"
    if "hypervisor" in machine.cpu.flags or noise.steal:
        stolen = f", whose host takes {noise.steal:.0%} of the CPUs" if noise.steal >= 0.01 else ""
        found = f"it is a virtual machine{stolen}"
        yield found, "prefer bare metal for histories; a gate copes"
    if machine.cpu_quota and machine.cpu_quota < len(node.cpus):
        yield f"a quota of {machine.cpu_quota} CPUs can pause it", "limit it by a cpuset instead"
    for name, quiet, advice in _QUIET:
        if (fact := machine.environment.get(name)) and fact not in quiet:
            yield f"{name} is {fact}", advice
