"""Describes the machine that this process runs on."""

import json
import os
import platform
import socket
import sys
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import archspec.cpu
import psutil

from benchfleet.agent.folders import cache_folder
from benchfleet.agent.machine.description import parse_size
from benchfleet.agent.machine.features import features_of, flags_of_hwcaps
from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.machine.macos import MacOS
from benchfleet.agent.machine.model import EMULATED, CoreType, Cpu, Machine
from benchfleet.kernels.matmul.cases import ALL_FORCING_VARIABLES


def host_name() -> str:
    return (sys.platform == "darwin" and MacOS().name()) or socket.gethostname().partition(".")[0]


def allowed_cpus() -> list[int]:
    if sys.platform == "darwin":
        return list(range(os.cpu_count() or 1))
    return sorted(os.sched_getaffinity(0))


def probe(interpreter: Mapping[str, Any], allowed: Collection[int]) -> Machine:
    """Describe this machine as a worker sees it. `interpreter` is the worker's "probe" reply."""
    if sys.platform == "darwin":
        (cpu, cores), facts, quota = MacOS().cpu_and_cores(), MacOS().environment(), None
    else:
        linux = Linux()
        (cpu, cores), facts = linux.cpu_and_cores(allowed), linux.environment()
        quota = linux.cpu_quota()
    if interpreter["machine"] == platform.machine():
        cpu = replace(_with_caches(cpu), microarchitecture=archspec.cpu.host().name)
    else:
        cpu = _emulated(interpreter, len(cores))
        cores = tuple(replace(core, role="performance") for core in cores)
    memory = psutil.virtual_memory().total
    facts |= {"memory": f"{memory / 2**30:.0f} GiB", **interpreter["versions"]}
    facts |= {name: os.environ.get(name, "") for name in ALL_FORCING_VARIABLES}
    if len(cpu.core_types) > 1:  # The types can change under one key, which moves the results.
        facts["core_types"] = ", ".join(
            f"{core_type.count} {core_type.name} ({core_type.role})" for core_type in cpu.core_types
        )
    environment = {name: value for name, value in facts.items() if value}
    return Machine(cpu, environment, cores, memory, sys.platform.replace("darwin", "macos"), quota)


def _emulated(interpreter: Mapping[str, Any], cores: int) -> Cpu:
    """Return the cpu that qemu emulates, from the auxiliary vector: /proc/cpuinfo is the host's."""
    arch, flags = interpreter["machine"], tuple(flags_of_hwcaps(*interpreter["hwcaps"]))
    name = f"{EMULATED} {arch}"
    return Cpu(arch, name, (CoreType(name, cores),), features_of(flags), cores, flags=flags)


def _with_caches(cpu: Cpu) -> Cpu:
    """Fill in caches that a sandbox hides from /sys. py-cpuinfo can ask the CPU itself."""
    if len(cpu.core_types) > 1 or cpu.core_types[0].caches:
        return cpu
    info = _py_cpuinfo()
    keys = {"l1d": "l1_data_cache_size", "l2": "l2_cache_size", "l3": "l3_cache_size"}
    caches = {level: parse_size(info[key]) for level, key in keys.items() if key in info}
    return replace(cpu, core_types=(replace(cpu.core_types[0], caches=caches),))


def _py_cpuinfo() -> dict[str, Any]:
    """Return py-cpuinfo's report, which takes over a second and so is cached until a reboot."""
    import cpuinfo

    saved = cache_folder() / f"cpuinfo-{host_name()}-{psutil.boot_time():.0f}.json"
    if not saved.exists():
        draft = saved.with_suffix(f".{os.getpid()}")
        draft.write_text(cpuinfo.get_cpu_info_json())
        draft.replace(saved)
    return dict(json.loads(saved.read_text()))
