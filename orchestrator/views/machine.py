"""A cpu, with its machine's GPUs and environment."""

from dataclasses import asdict

from benchfleet.agent.machine.model import CoreType, Cpu, Machine
from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.gpu.names import SOFTWARE, Adapter, gpu_names
from benchfleet.kernels.vector.target import levels_of
from benchfleet.orchestrator.reports.sheet import Sheet, field


def machine_sheet(cpu: Cpu, machine: Machine | None = None) -> Sheet:
    """Without `machine`, from a saved description."""
    environment, adapters = (machine.environment, machine.adapters) if machine else ({}, ())
    gpus = machine.gpus if machine else []
    levels = [it.name for it in levels_of(cpu.arch, cpu.features)]
    facts = [
        ("name", cpu.name),
        ("arch", cpu.arch),
        ("microarchitecture", cpu.microarchitecture),
        ("key", cpu.key),
        ("logical cpus", cpu.logical_cpus or "unknown"),
        *((f"{one.role} cores", _cores(one)) for one in cpu.core_types),
        ("features", " ".join(cpu.features)),
        ("isa levels", " ".join(levels)),
        *zip(gpu_names(len(gpus)), map(_adapter, gpus), strict=False),
        ("gpu", machine and not gpus and (machine.no_adapters or "none")),
        *((f"device={SOFTWARE}", _adapter(it)) for it in adapters if it.kind == SOFTWARE),
        *environment.items(),
    ]
    document = asdict(cpu) | {"key": cpu.key, "isa_levels": levels, "environment": environment}
    del document["cores_in_key"]
    document["adapters"] = [asdict(it) | {"key": it.key} for it in adapters]
    rows = [{"fact": name, "value": value} for name, value in facts if value]
    return Sheet(rows, [field("fact"), field("value", wraps=True)], document=document)


def _adapter(adapter: Adapter) -> str:
    limits = ", ".join(f"{name} {most}" for name, most in adapter.limits.items())
    return f"{adapter.name}: {adapter.kind}, on {adapter.backend}, {adapter.driver}; {limits}"


def _cores(core_type: CoreType) -> str:
    caches = (
        f"{level.replace('l', 'L')} {format_bytes(size)}"
        for level, size in core_type.caches.items()
    )
    return ", ".join([f"{core_type.count or '?'} × {core_type.name}", *caches])
