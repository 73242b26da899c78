"""A Linux machine, from /proc and /sys."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from benchfleet.agent.machine import arm_parts
from benchfleet.agent.machine.description import (
    arm_core_name,
    parse_description,
    parse_size,
    processors,
    roles,
)
from benchfleet.agent.machine.model import Core, CoreType, Cpu

_CPUS = "sys/devices/system/cpu"


def cpu_list(text: str) -> list[int]:
    """The kernel's "0-3,8"."""
    ranges = (part.split("-") for part in text.split(",") if part)
    return [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]


@dataclass(frozen=True)
class Linux:
    root: Path = Path("/")

    def read(self, path: str | Path) -> str:
        """A file's text; empty where this kernel or container has no such file."""
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def cpu_and_cores(self, allowed: Collection[int]) -> tuple[Cpu, tuple[Core, ...]]:
        """The whole cpu, and those of its cores that `allowed` reaches."""
        text = self.read("proc/cpuinfo")
        cpu, atoms = parse_description(text), cpu_list(self.read("sys/devices/cpu_atom/cpus"))
        by_type: dict[str, dict[tuple[int, ...], None]] = defaultdict(dict)
        for block in processors(text):
            number = int(block["processor"])
            if cpu.arch == "aarch64":
                name = arm_core_name(block)
            else:
                name = cpu.name if not atoms else "E-core" if number in atoms else "P-core"
            siblings = self.read(f"{_CPUS}/cpu{number}/topology/thread_siblings_list")
            by_type[name][tuple(cpu_list(siblings) or [number])] = None
        strengths = [self._strength(name, next(iter(cores))[0]) for name, cores in by_type.items()]
        types, usable = [], []
        for (name, cores), role in zip(by_type.items(), roles(strengths), strict=True):
            types.append(self._with_caches(CoreType(name, len(cores), role), next(iter(cores))))
            for siblings_ in cores:
                if mine := tuple(one for one in siblings_ if one in allowed):
                    usable.append(Core(mine, role, self._numa_node(mine[0])))
        logical = len(processors(text))
        return replace(cpu, core_types=tuple(types), logical_cpus=logical), tuple(usable)

    def _strength(self, name: str, cpu: int) -> int:
        capacity = self.read(f"{_CPUS}/cpu{cpu}/cpu_capacity")
        return 10 * int(capacity or 0) + (0 if name == "E-core" else arm_parts.strength(name))

    def _with_caches(self, core_type: CoreType, siblings: tuple[int, ...]) -> CoreType:
        caches, sharers = {}, 1
        for index in sorted((self.root / f"{_CPUS}/cpu{siblings[0]}/cache").glob("index*")):
            level, size = self.read(index / "level"), self.read(index / "size")
            if size and self.read(index / "type") != "Instruction":
                caches["l1d" if level == "1" else f"l{level}"] = parse_size(size)
            if level == "2":
                sharers = max(
                    1, len(cpu_list(self.read(index / "shared_cpu_list"))) // len(siblings)
                )
        return replace(core_type, caches=caches, l2_sharers=sharers)

    def _numa_node(self, cpu: int) -> int:
        links = (self.root / f"{_CPUS}/cpu{cpu}").glob("node[0-9]*")
        return next((int(link.name.removeprefix("node")) for link in links), 0)

    def _cgroups(self, controller: str) -> Iterator[Path]:
        """This process's control group and those above it, in either version."""
        for line in self.read("proc/self/cgroup").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (Path("sys/fs/cgroup", controllers, it) for it in (own, *own.parents))

    def cpu_quota(self) -> int | None:
        quotas = []
        for group in self._cgroups("cpu"):
            old = (self.read(group / f"cpu.cfs_{part}_us") for part in ("quota", "period"))
            quota, period = self.read(group / "cpu.max").split() or old
            if quota.isdecimal():
                quotas.append(max(1, int(quota) // int(period)))
        return min(quotas, default=None)

    def memory_limit(self) -> int | None:
        files = ("memory.max", "memory.limit_in_bytes")
        limits = [self.read(group / name) for group in self._cgroups("memory") for name in files]
        return min((int(limit) for limit in limits if limit.isdecimal()), default=None)

    def online_cpus(self) -> list[int]:
        return cpu_list(self.read(f"{_CPUS}/online"))

    def megahertz(self, cpu: int) -> float | None:
        kilohertz = self.read(f"{_CPUS}/cpu{cpu}/cpufreq/scaling_cur_freq")
        return int(kilohertz) / 1000 if kilohertz.isdecimal() else None

    def environment(self) -> dict[str, str]:
        release = dict(
            line.partition("=")[::2] for line in self.read("etc/os-release").splitlines()
        )
        supplies = (self.root / "sys/class/power_supply").glob("*")
        mains = [self.read(it / "online") for it in supplies if self.read(it / "type") == "Mains"]
        switch = {"1": "on", "0": "off"}
        no_turbo = {"0": "on", "1": "off"}.get(self.read(f"{_CPUS}/intel_pstate/no_turbo"), "")
        huge_pages = self.read("sys/kernel/mm/transparent_hugepage/enabled")
        return {
            "os": release.get("PRETTY_NAME", "Linux").strip('"'),
            "os_kernel": self.read("proc/sys/kernel/osrelease"),
            "bios": self.read("sys/class/dmi/id/bios_version"),
            "microcode": processors(self.read("proc/cpuinfo"))[0].get("microcode", ""),
            "governor": self.read(f"{_CPUS}/cpu0/cpufreq/scaling_governor"),
            "boost": switch.get(self.read(f"{_CPUS}/cpufreq/boost"), no_turbo),
            "smt": switch.get(self.read(f"{_CPUS}/smt/active"), ""),
            "huge_pages": huge_pages.partition("[")[2].partition("]")[0],
            "power": "" if not mains else "mains" if "1" in mains else "battery",
        }
