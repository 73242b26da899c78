"""Which CPUs a case's threads run on."""

from dataclasses import dataclass
from itertools import cycle, islice, zip_longest

from benchfleet.agent.machine.model import Core, Machine
from benchfleet.kernels.case import Case, Settings
from benchfleet.kernels.gpu.names import CPU
from benchfleet.kernels.vector.target import Unsupported

_DEFAULT_L2 = 512 << 10  # Bytes, assumed where the probe finds no L2 size.


@dataclass(frozen=True)
class Placement:
    """A Placement mirrors the workers' own class, which cannot be imported without Numba."""

    cpus: list[int]
    l2_bytes: int
    memory_cpus: list[int]
    efficiency: bool


def cores_in_order(machine: Machine, role: str) -> list[Core]:
    """Return a role's cores by NUMA node, the highest first in each, since CPU 0 is busiest."""
    cores = [core for core in machine.cores if core.role == role]
    return sorted(cores, key=lambda core: (core.numa_node, -core.cpus[0]))


def usable_cores(machine: Machine, role: str = "performance") -> int:
    """Return the number of threads that `threads=all` means."""
    return len(cores_in_order(machine, role)[: machine.cpu_quota])


def place(machine: Machine, settings: Settings) -> Placement:
    cores = cores_in_order(machine, settings.core)
    if not cores:
        raise Unsupported(f"this node has no {settings.core} cores to use")
    asked = settings.threads if settings.device == CPU else "all"  # For a driver's own threads.
    threads = usable_cores(machine, settings.core) if asked == "all" else asked
    # Each core's first CPU comes before any core's SMT sibling.
    order = [cpu for rank in zip_longest(*(core.cpus for core in cores)) for cpu in rank]
    cpus = list(islice(cycle(cpu for cpu in order if cpu is not None), threads))
    l2_bytes = l2_share(machine, settings.core, threads)
    memory_cpus = _remote_cpus(machine, cpus) if settings.memory == "remote" else []
    return Placement(cpus, l2_bytes, memory_cpus, settings.core == "efficiency")


def l2_share(machine: Machine, role: str, threads: int) -> int:
    """Return the bytes of L2 that each thread can count on. A role can have several core types."""
    types = [core_type for core_type in machine.cpu.core_types if core_type.role == role]
    if threads <= (types[0].count or threads):
        types = types[:1]
    return min(kind.caches.get("l2", _DEFAULT_L2) // kind.l2_sharers for kind in types)


def threads_of(machine: Machine, case: Case) -> int | None:
    return None if case.on_device else len(place(machine, case.settings).cpus)


def _remote_cpus(machine: Machine, cpus: list[int]) -> list[int]:
    """Return a CPU on the next NUMA node for each of `cpus`."""
    node_of = {cpu: core.numa_node for core in machine.cores for cpu in core.cpus}
    nodes = sorted(set(node_of.values()))
    if len(nodes) < 2:
        raise Unsupported("this node has one NUMA node")
    following = dict(zip(nodes, nodes[1:] + nodes[:1], strict=True))
    a_cpu_of = {node: cpu for cpu, node in node_of.items()}
    return [a_cpu_of[following[node_of[cpu]]] for cpu in cpus]
