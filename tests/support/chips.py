"""Made-up descriptions of hybrid chips, and of chips that only look hybrid.

They follow the kernel's and Apple's documented formats. None is a recording of a real machine.
"""

from dataclasses import dataclass

from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.machine.macos import MacOS


@dataclass(frozen=True)
class Cores:
    """Some alike cores of an x86 chip."""

    count: int
    threads: int = 1
    unit: str | None = None  # Intel's performance counter unit.
    l3_mib: int | None = 16
    megahertz: int | None = None
    ranking: int | None = None


def favoured(count, l3_mib=32):
    """Return cores of one type, whose ranking an old kernel also reports as their clock."""
    rankings = range(166, 166 + 5 * count, 5)
    return [Cores(1, 2, None, l3_mib, 32 * ranking, ranking) for ranking in rankings]


INTEL, AMD = "GenuineIntel", "AuthenticAMD"
P_CORES, E_CORES = Cores(6, unit="cpu_core"), Cores(8, unit="cpu_atom")
LOW_POWER = Cores(2, unit="cpu_lowpower", l3_mib=None)
X86 = {
    "arrow lake-h": (INTEL, 6, 197, [P_CORES, E_CORES, LOW_POWER]),
    "arrow lake-h without e-cores": (INTEL, 6, 197, [P_CORES, LOW_POWER]),
    "meteor lake": (INTEL, 6, 170, [Cores(6, 2), E_CORES, Cores(2, 1, "cpu_atom", None)]),
    "lunar lake": (INTEL, 6, 189, [Cores(4), Cores(4, 1, "cpu_atom", None)]),
    "turbo boost max": (INTEL, 6, 79, [Cores(1, megahertz=4000), Cores(7, megahertz=3500)]),
    "strix point": (AMD, 26, 36, [Cores(4, 2, megahertz=5100), Cores(8, 2, None, 8, 3300)]),
    "strix point without clocks": (AMD, 26, 36, [Cores(4, 2), Cores(8, 2, l3_mib=8)]),
    "phoenix 2 with one clock": (
        AMD,
        25,
        120,
        [Cores(2, 2, None, 16, 5000, 196), Cores(4, 2, None, 16, 5000, 144)],
    ),
    "a later amd": (AMD, 27, 1, [Cores(4, megahertz=5100), Cores(4, megahertz=3500)]),
    "threadripper": (AMD, 25, 24, favoured(16)),
    "stacked cache": (
        AMD,
        25,
        97,
        [Cores(8, 2, None, 96, 5250, 166), Cores(8, 2, None, 32, 5750, 231)],
    ),
}
MACS = {
    "m5 max": [("Super", 6), ("Performance", 12)],
    "m5": [("Super", 4), ("Efficiency", 6)],
    "three levels": [("Super", 2), ("Performance", 4), ("Efficiency", 6)],
    "unnamed levels": [(None, 4), (None, 4)],
}


def describe(name, root):
    """Return a chip's cpu and cores, as the real probe reads them. Files go under `root`."""
    if name in MACS:
        return MacOS(lambda *_: _sysctl(MACS[name])).cpu_and_cores()
    for path, text in _linux_files(*X86[name]).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")
    return Linux(root).cpu_and_cores(range(64))


def _sysctl(levels):
    lines = ["machdep.cpu.brand_string: Apple Example", "hw.optional.arm64: 1"]
    for level, (name, count) in enumerate(levels):
        keys = {"name": name, "physicalcpu": count, "l2cachesize": 12 << 20 >> level}
        lines += [f"hw.perflevel{level}.{key}: {value}" for key, value in keys.items() if value]
    return "\n".join(lines)


def _linux_files(vendor, family, model, groups):
    files, blocks, units = {}, [], {}
    for group in groups:
        for _ in range(group.count):
            siblings = range(len(blocks), len(blocks) + group.threads)
            for cpu in siblings:
                blocks.append(
                    f"processor: {cpu}\nvendor_id: {vendor}\ncpu family: {family}\n"
                    f"model: {model}\nmodel name: Example\nflags: sse4_2 avx avx2\n"
                )
                units.setdefault(group.unit or "cpu", []).append(str(cpu))
                core_files = {
                    "topology/thread_siblings_list": f"{siblings[0]}-{siblings[-1]}",
                    "cpufreq/cpuinfo_max_freq": group.megahertz and group.megahertz * 1000,
                    "acpi_cppc/highest_perf": group.ranking,
                    "cache/index3/level": group.l3_mib and 3,
                    "cache/index3/size": group.l3_mib and f"{group.l3_mib * 1024}K",
                }
                folder = f"sys/devices/system/cpu/cpu{cpu}"
                files |= {f"{folder}/{path}": text for path, text in core_files.items() if text}
    files |= {f"sys/devices/{unit}/cpus": ",".join(cpus) for unit, cpus in units.items()}
    return files | {"proc/cpuinfo": "\n".join(blocks)}
