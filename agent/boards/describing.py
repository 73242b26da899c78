"""Describes a target from copies of its files in /proc and /sys."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from benchfleet.agent.boards.addresses import Emulator
from benchfleet.agent.errors import BadInput
from benchfleet.agent.machine.features import features_of, flags_of_hwcaps
from benchfleet.agent.machine.linux import Linux, cpu_list
from benchfleet.agent.machine.model import EMULATED, REACHED, CoreType, Cpu, Machine
from benchfleet.kernels.fingerprint import fingerprint

_CPUS = "/sys/devices/system/cpu"
_OF_EACH_CPU = (
    *(
        "online",
        "cpu_capacity",
        "topology/thread_siblings_list",
        "node[0-9]*",
    ),
    "acpi_cppc/highest_perf",
    *("cpufreq/*_max_freq", "cpufreq/*_ranking", "cpufreq/scaling_governor"),
    *(f"cache/index*/{name}" for name in ("level", "size", "type", "shared_cpu_list")),
)
FILES = (
    *(f"/proc/{name}" for name in ("cpuinfo", "meminfo", "self/status", "sys/kernel/osrelease")),
    *(
        f"{_CPUS}/{name}"
        for name in ("online", "smt/active", "cpufreq/boost", "intel_pstate/no_turbo")
    ),
    *(f"{_CPUS}/cpu[0-9]*/{name}" for name in _OF_EACH_CPU),
    "/etc/os-release",
    "/proc/device-tree/model",
    "/proc/sys/kernel/random/boot_id",
    "/sys/class/dmi/id/bios_version",
    "/sys/class/thermal/thermal_zone*/trip_point_*_t[ey][mp][pe]",
    "/sys/devices/cpu_*/cpus",
    "/sys/kernel/mm/transparent_hugepage/enabled",
)
_USUAL_LIMIT, _MARGIN = 75, 10  # °C. A Raspberry Pi's firmware slows it from 80, and does not say.


def machine_of(files: Mapping[str, str], arch: str) -> Machine:
    with tempfile.TemporaryDirectory() as root:
        for name, text in files.items():
            (path := Path(root, os.path.normpath(f"/{name}").lstrip("/"))).parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_text(text)
        linux = Linux(Path(root))
        allowed = re.findall(r"Cpus_allowed_list:\s*(\S+)", files["/proc/self/status"])
        cpu, cores = linux.cpu_and_cores(cpu_list(allowed[0]) if allowed else linux.online_cpus())
        facts = linux.environment()
    memory = memory_bytes(files["/proc/meminfo"], "MemTotal")
    facts["memory"] = f"{memory / 2**30:.0f} GiB" if memory >> 30 else f"{memory >> 26 << 6} MiB"
    facts["board"] = files.get("/proc/device-tree/model", "").strip("\0\n")
    facts[REACHED] = "as a target"
    facts |= {"kernels": fingerprint(), "llvmlite": metadata.version("llvmlite")}
    environment = {name: fact for name, fact in facts.items() if fact}
    return Machine(replace(cpu, arch=arch), environment, cores, memory, "linux")


def memory_bytes(meminfo: str, *keys: str) -> int:
    """Return the first of these amounts that the kernel gives."""
    return next(int(size) << 10 for key in keys for size in re.findall(rf"{key}:\s*(\d+)", meminfo))


def too_hot_from(files: Mapping[str, str]) -> float:
    """Return a temperature that is safely under any at which the kernel slows the CPU."""
    slowing = (path for path, text in files.items() if path.endswith("_type") and "passive" in text)
    trips = (files.get(path.removesuffix("type") + "temp", "").strip() for path in slowing)
    limits = [
        int(trip) / 1000 - _MARGIN for trip in trips if trip.isdecimal() and int(trip) > 40_000
    ]
    return min(limits, default=_USUAL_LIMIT)


def emulated(host: Machine, emulator: Emulator, cache: str) -> Machine:
    """Return the machine that programs see under an emulator on this host."""
    program = emulator.arch.static_program(cache, [Path(__file__).with_name("emulated_cpu.c")])
    done = subprocess.run([*emulator.command(), program], capture_output=True, text=True)
    if done.returncode:
        raise BadInput(
            f"qemu cannot emulate that cpu: {done.stderr.strip() or 'it lacks too much'}"
        )
    named, words = map(str.split, done.stdout.splitlines())
    arch, count = emulator.arch.name, len(host.cores)
    flags = (*named, *(flags_of_hwcaps(*map(int, words)) if arch == "aarch64" else ()))
    name = " ".join(filter(None, (EMULATED, arch, emulator.cpu)))
    cpu = Cpu(arch, name, (CoreType(name, count),), features_of(flags), count, flags=flags)
    version = subprocess.check_output([emulator.command()[0], "--version"], text=True).splitlines()[
        0
    ]
    cores = tuple(replace(core, role="performance") for core in host.cores)
    return replace(host, cpu=cpu, cores=cores, environment=host.environment | {"emulator": version})
