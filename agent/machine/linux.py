"""A Linux machine, from /proc and /sys."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchfleet.agent.machine import arm_parts, x86_cores
from benchfleet.agent.machine.description import (
    Fields,
    arm_core_name,
    parse_description,
    parse_size,
    processors,
    roles,
)
from benchfleet.agent.machine.model import Core, CoreType, Cpu

_CPUS = "sys/devices/system/cpu"


def cpu_list(text: str) -> list[int]:
    """Return the CPUs in one of the kernel's lists, such as "0-3,8"."""
    ranges = (part.split("-") for part in text.split(",") if part)
    return [cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)]


def _are_numbers(*texts: str) -> bool:
    return all(text.isdecimal() for text in texts)


@dataclass(frozen=True)
class Linux:
    root: Path = Path("/")

    def read(self, path: str | Path) -> str:
        """Return a file's text, or "" if this kernel or container has no such file."""
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def cpu_and_cores(self, allowed: Collection[int]) -> tuple[Cpu, tuple[Core, ...]]:
        """Return the whole cpu, and those of its cores that have a CPU in `allowed`."""
        text = self.read("proc/cpuinfo")
        cpu, blocks = parse_description(text), processors(text)
        listed = [int(block["processor"]) for block in blocks]
        numbers = self.true_numbers(listed, allowed)
        if cpu.arch in ("aarch64", "arm"):
            by_type = self._cores_by_type(
                dict(zip(numbers, map(arm_core_name, blocks), strict=True))
            )
            type_roles = roles([self._rank(name, cores[0][0]) for name, cores in by_type.items()])
        else:
            by_type = self._cores_by_type(self._x86_types(cpu, blocks[0], numbers))
            type_roles = [x86_cores.ROLES.get(name, "performance") for name in by_type]
            cpu = replace(cpu, cores_in_key=self._x86_cores_in_key(cpu, listed, numbers))
        types, usable = [], []
        for (name, cores), role in zip(by_type.items(), type_roles, strict=True):
            types.append(self._with_caches(CoreType(name, len(cores), role), cores[0]))
            for siblings in cores:
                if cpus := tuple(number for number in siblings if number in allowed):
                    usable.append(Core(cpus, role, self._numa_node(cpus[0])))
        return replace(cpu, core_types=tuple(types), logical_cpus=len(blocks)), tuple(usable)

    def true_numbers(self, listed: Sequence[int], allowed: Collection[int]) -> list[int]:
        """Return the kernel's numbers of the CPUs that a file of /proc lists.

        In LXC, such a file has only the first CPUs of the container's cpuset, and counts them from
        0. /sys and `allowed` keep the true numbers. Which file shows that cpuset depends on the
        versions of LXC and of cgroups, so this takes the one that fits `allowed` best.
        """
        usable = sorted(cpu for cpu in allowed if self.read(f"{_CPUS}/cpu{cpu}/online") != "0")
        candidates = [
            cpu_list(self.read("sys/fs/cgroup/cpuset.cpus.effective")),
            cpu_list(self.read("sys/fs/cgroup/cpuset/cpuset.effective_cpus")),
            self.online_cpus(),
            list(listed),
            sorted([*usable, *(cpu for cpu in listed if cpu not in usable)][: len(listed)]),
        ]
        complete = (cpus[: len(listed)] for cpus in candidates if len(cpus) >= len(listed))
        return max(complete, key=lambda cpus: len(set(cpus).intersection(usable)))

    def _cores_by_type(self, names: Mapping[int, str]) -> dict[str, list[tuple[int, ...]]]:
        """Return each type's physical cores, given each logical CPU's type."""
        by_type: dict[str, dict[tuple[int, ...], None]] = defaultdict(dict)
        for number, name in names.items():
            siblings = self.read(f"{_CPUS}/cpu{number}/topology/thread_siblings_list")
            by_type[name][tuple(cpu_list(siblings) or [number])] = None
        return {name: list(cores) for name, cores in by_type.items()}

    def _x86_types(self, cpu: Cpu, first: Fields, numbers: Sequence[int]) -> dict[int, str]:
        """Return each logical CPU's core type. A chip's only type has the chip's name."""
        atoms, low_power = self._cpus_of("cpu_atom"), self._cpus_of("cpu_lowpower")
        family, model = first.get("cpu family", ""), first.get("model", "")
        types = {}
        if atoms or low_power:
            types = x86_cores.intel_types(self._l3_sizes(numbers), atoms, low_power)
        elif first.get("vendor_id") == "AuthenticAMD" and _are_numbers(family, model):
            # Unlike cpuinfo_max_freq, amd-pstate's own figure stays the same when boost is off.
            clocks = self._per_cpu(
                numbers, "cpufreq/amd_pstate_max_freq", "cpufreq/cpuinfo_max_freq"
            )
            rankings = self._per_cpu(
                numbers, "acpi_cppc/highest_perf", "cpufreq/amd_pstate_prefcore_ranking"
            )
            l3_sizes = self._l3_sizes(numbers)
            types = x86_cores.amd_types(int(family), int(model), clocks, rankings, l3_sizes)
        return types or dict.fromkeys(numbers, cpu.name)

    def _x86_cores_in_key(
        self, cpu: Cpu, listed: Sequence[int], numbers: Sequence[int]
    ) -> tuple[tuple[str, int], ...]:
        """Count the cores as the key does, which knows only those of `cpu_atom` and the rest.

        Alike cores are counted by their `listed` numbers, so that a container keeps its key when
        its host moves it to other CPUs.
        """
        if atoms := self._cpus_of("cpu_atom"):
            names = {number: "E-core" if number in atoms else "P-core" for number in numbers}
        else:
            names = dict.fromkeys(listed, cpu.name)
        return tuple((name, len(cores)) for name, cores in self._cores_by_type(names).items())

    def _cpus_of(self, counter_unit: str) -> list[int]:
        """Return the CPUs of a performance counter unit. Intel has a unit for each core type."""
        return cpu_list(self.read(f"sys/devices/{counter_unit}/cpus"))

    def _per_cpu(self, cpus: Sequence[int], *files: str) -> dict[int, int]:
        """Return each CPU's number from the first of these files that all have, or nothing."""
        for file in files:
            texts = {cpu: self.read(f"{_CPUS}/cpu{cpu}/{file}") for cpu in cpus}
            if _are_numbers(*texts.values()):
                return {cpu: int(text) for cpu, text in texts.items()}
        return {}

    def _l3_sizes(self, cpus: Sequence[int]) -> dict[int, int]:
        """Return the bytes of each CPU's L3 cache, or 0 where it has none."""
        sizes = dict.fromkeys(cpus, 0)
        for cpu in cpus:
            for index in (self.root / f"{_CPUS}/cpu{cpu}/cache").glob("index*"):
                if self.read(index / "level") == "3":
                    sizes[cpu] = parse_size(self.read(index / "size") or 0)
        return sizes

    def _rank(self, name: str, cpu: int) -> int:
        capacity = self.read(f"{_CPUS}/cpu{cpu}/cpu_capacity")
        return 10 * int(capacity or 0) + arm_parts.core_rank(name)  # The name only breaks ties.

    def _with_caches(self, core_type: CoreType, siblings: tuple[int, ...]) -> CoreType:
        caches, sharers = {}, 1
        for index in sorted((self.root / f"{_CPUS}/cpu{siblings[0]}/cache").glob("index*")):
            level, size = self.read(index / "level"), self.read(index / "size")
            if size and self.read(index / "type") != "Instruction":
                caches["l1d" if level == "1" else f"l{level}"] = parse_size(size)
            if level == "2":
                sharing_cpus = cpu_list(self.read(index / "shared_cpu_list"))
                sharers = max(1, len(sharing_cpus) // len(siblings))
        return replace(core_type, caches=caches, l2_sharers=sharers)

    def _numa_node(self, cpu: int) -> int:
        links = (self.root / f"{_CPUS}/cpu{cpu}").glob("node[0-9]*")
        return next((int(link.name.removeprefix("node")) for link in links), 0)

    def _cgroups(self, controller: str) -> Iterator[Path]:
        """Yield this process's control group and those above it, in cgroup v1 or v2."""
        for line in self.read("proc/self/cgroup").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group_path, mount = Path(group.lstrip("/")), Path("sys/fs/cgroup", controllers)
                yield from (mount / path for path in (group_path, *group_path.parents))

    def cpu_quota(self) -> int | None:
        quotas = []
        for group in self._cgroups("cpu"):
            version_1 = (self.read(group / f"cpu.cfs_{part}_us") for part in ("quota", "period"))
            quota, period = self.read(group / "cpu.max").split() or version_1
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
        release_lines = self.read("etc/os-release").splitlines()
        release = dict(line.partition("=")[::2] for line in release_lines)
        supplies = (self.root / "sys/class/power_supply").glob("*")
        chargers = [supply for supply in supplies if self.read(supply / "type") == "Mains"]
        mains = [self.read(charger / "online") for charger in chargers]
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
