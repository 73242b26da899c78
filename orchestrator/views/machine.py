"""A cpu and its environment."""

from collections.abc import Mapping
from dataclasses import asdict

from benchfleet.agent.machine.model import CoreType, Cpu
from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.vector.target import LEVELS
from benchfleet.orchestrator.reports.sheet import Sheet, field


def machine_sheet(cpu: Cpu, environment: Mapping[str, str]) -> Sheet:
    levels = [
        it.name for it in LEVELS if it.arch == cpu.arch and set(it.needs) <= set(cpu.features)
    ]
    facts = [
        ("name", cpu.name),
        ("arch", cpu.arch),
        ("microarchitecture", cpu.microarchitecture),
        ("key", cpu.key),
        ("logical cpus", cpu.logical_cpus or "unknown"),
        *((f"{one.role} cores", _cores(one)) for one in cpu.core_types),
        ("features", " ".join(cpu.features)),
        ("isa levels", " ".join(levels)),
        *environment.items(),
    ]
    document = asdict(cpu) | {"key": cpu.key, "isa_levels": levels, "environment": environment}
    rows = [{"fact": name, "value": value} for name, value in facts if value]
    return Sheet(rows, [field("fact"), field("value", wraps=True)], document=document)


def _cores(core_type: CoreType) -> str:
    caches = (
        f"{level.replace('l', 'L')} {format_bytes(size)}"
        for level, size in core_type.caches.items()
    )
    return ", ".join([f"{core_type.count or '?'} × {core_type.name}", *caches])
