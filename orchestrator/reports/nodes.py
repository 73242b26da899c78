"""Tables of nodes, and of what one machine is made of."""

from collections.abc import Sequence
from operator import attrgetter, itemgetter

from benchfleet.agent.machine.model import CoreType, Cpu, Machine
from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.gpu.names import SOFTWARE, Adapter, gpu_names
from benchfleet.kernels.vector.target import levels_of
from benchfleet.orchestrator.model.nodes import Check, NodeStatus
from benchfleet.orchestrator.model.public import to_data
from benchfleet.orchestrator.reports.table import Column, Table, field


def node_table(nodes: Sequence[NodeStatus]) -> Table[NodeStatus]:
    columns: list[Column[NodeStatus]] = [
        *(field("name"), field("condition", "state"), field("cpu_name", "cpu")),
        field("cores_in_use", "cores", right=True),
        Column("gpus", lambda node: ", ".join(node.gpus)),
        Column("labels", lambda node: ",".join(map("=".join, node.labels.items()))),
        Column(
            "noise",
            lambda node: (
                node.noise and f"jitter {node.noise.jitter:.1%}, load {node.noise.load:.0%}"
            ),
        ),
        Column("check", lambda node: node.check and node.check.verdict),
        Column("job", lambda node: node.job and f"run {node.job.run}: {node.job.progress}"),
        Column("note", _note, wraps=True),
    ]
    return Table(sorted(nodes, key=attrgetter("name")), columns, NodeStatus)


def _note(node: NodeStatus) -> str:
    if node.absence and not node.online:
        return node.absence.reason
    if node.state == "standby" and not node.cpu:
        return "its cpu is unknown until its first job"
    return "; ".join(node.check.faults if node.check else ()) or node.drained_for or ""


def check_table(checks: Sequence[Check]) -> Table[Check]:
    texts = field("found", wraps=True), field("advice", "what to do", wraps=True)
    return Table(checks, [field("check"), field("level"), *texts], Check)


def machine_table(cpu: Cpu, machine: Machine | None = None) -> Table[tuple[str, object]]:
    """Return a cpu's facts, and its machine's unless it is from a saved description."""
    environment, adapters = (machine.environment, machine.adapters) if machine else ({}, ())
    gpus = machine.gpus if machine else []
    levels = [level.name for level in levels_of(cpu.arch, cpu.features)]
    facts = [
        *((name, getattr(cpu, name)) for name in ("name", "arch", "microarchitecture", "key")),
        ("logical cpus", cpu.logical_cpus or "unknown"),
        *((f"{kind.role} cores", _cores(kind)) for kind in cpu.core_types),
        ("features", " ".join(cpu.features)),
        ("isa levels", " ".join(levels)),
        *zip(gpu_names(len(gpus)), map(_adapter, gpus), strict=False),
        ("gpu", machine and not gpus and (machine.no_adapters or "none")),
        *((f"device={SOFTWARE}", _adapter(card)) for card in adapters if card.kind == SOFTWARE),
        *environment.items(),
    ]
    document = to_data(cpu) | {
        "key": cpu.key,
        "isa_levels": levels,
        "environment": environment,
        "adapters": [to_data(adapter) | {"key": adapter.key} for adapter in adapters],
    }
    del document["cores_in_key"]
    columns: list[Column[tuple[str, object]]]
    columns = [Column("fact", itemgetter(0)), Column("value", itemgetter(1), wraps=True)]
    return Table([fact for fact in facts if fact[1]], columns, document=document)


def _adapter(adapter: Adapter) -> str:
    limits = ", ".join(f"{name} {most}" for name, most in adapter.limits.items())
    memory = f", {adapter.memory_bytes / 2**30:.0f} GiB" if adapter.memory_bytes else ""
    what = f"{adapter.name}: {adapter.kind}{memory}, on {adapter.backend}, {adapter.driver}"
    return f"{what}; {limits}" if limits else what


def _cores(kind: CoreType) -> str:
    caches = (f"{level.capitalize()} {format_bytes(size)}" for level, size in kind.caches.items())
    return ", ".join([f"{kind.count or '?'} × {kind.name}", *caches])
