"""Which CPUs a case's threads run on."""

from dataclasses import dataclass
from itertools import cycle, islice

from benchfleet.agent.machine.model import Core, Machine
from benchfleet.kernels.case import Case, Settings
from benchfleet.kernels.gpu.names import CPU
from benchfleet.kernels.vector.target import Unsupported

_USUAL_L2 = 512 << 10


@dataclass(frozen=True)
class Placement:
    """The fields of the workers' own `Placement`, which cannot be imported without Numba."""

    cpus: list[int]
    l2_bytes: int
    memory_cpus: list[int]
    efficiency: bool


def cores_in_order(machine: Machine, role: str) -> list[Core]:
    """One NUMA node after another. Within one the highest come first, since CPU 0 is busiest."""
    cores = [core for core in machine.cores if core.role == role]
    return sorted(cores, key=lambda core: (core.numa_node, -core.cpus[0]))


def usable_cores(machine: Machine, role: str = "performance") -> int:
    """What `threads=all` means."""
    return len(cores_in_order(machine, role)[: machine.cpu_quota])


def place(machine: Machine, settings: Settings) -> Placement:
    cores = cores_in_order(machine, settings.core)
    if not cores:
        raise Unsupported(f"this node has no {settings.core} cores to use")
    asked = settings.threads if settings.device == CPU else "all"  # For a driver's own threads.
    threads = usable_cores(machine, settings.core) if asked == "all" else asked
    most_siblings = max(len(core.cpus) for core in cores)
    order = [
        cpu for rank in range(most_siblings) for it in cores for cpu in it.cpus[rank : rank + 1]
    ]
    cpus = list(islice(cycle(order), threads))
    l2_bytes = _l2_share(machine, settings.core, threads)
    memory_cpus = _remote(machine, cpus) if settings.memory == "remote" else []
    return Placement(cpus, l2_bytes, memory_cpus, settings.core == "efficiency")


def _l2_share(machine: Machine, role: str, threads: int) -> int:
    """Return the bytes of L2 that each thread can count on. A role can have several core types."""
    types = [core_type for core_type in machine.cpu.core_types if core_type.role == role]
    if threads <= (types[0].count or threads):
        types = types[:1]
    return min(core_type.caches.get("l2", _USUAL_L2) // core_type.l2_sharers for core_type in types)


def threads_of(machine: Machine, case: Case) -> int | None:
    return None if case.on_device else len(place(machine, case.settings).cpus)


def _remote(machine: Machine, cpus: list[int]) -> list[int]:
    """For each CPU, one on the next NUMA node."""
    node_of = {cpu: core.numa_node for core in machine.cores for cpu in core.cpus}
    nodes = sorted(set(node_of.values()))
    if len(nodes) < 2:
        raise Unsupported("this node has one NUMA node")
    following = dict(zip(nodes, nodes[1:] + nodes[:1], strict=True))
    a_cpu_of = {node: cpu for cpu, node in node_of.items()}
    return [a_cpu_of[following[node_of[cpu]]] for cpu in cpus]
