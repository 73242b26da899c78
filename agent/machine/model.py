"""What is known of a machine."""

import hashlib
import json
from dataclasses import dataclass, field

from benchfleet.agent.machine.features import KEY_FEATURES
from benchfleet.kernels.gpu.names import SOFTWARE, Adapter

REACHED = "reached"  # A fact that only a board or an emulator has.
EMULATED = "emulated"  # The first word in the name of such a cpu.


@dataclass(frozen=True)
class CoreType:
    name: str
    count: int | None  # Physical cores; unknown in a description that was cut short.
    role: str = "performance"
    caches: dict[str, int] = field(default_factory=dict)  # "l1d", "l2", "l3" → bytes of one.
    l2_sharers: int = 1  # Cores that share one L2.


@dataclass(frozen=True)
class Cpu:
    arch: str
    name: str
    core_types: tuple[CoreType, ...]
    features: tuple[str, ...]
    logical_cpus: int | None = None
    model: str = ""  # x86's vendor, family and model: cloud machines hide theirs from the name.
    microarchitecture: str | None = None
    flags: tuple[str, ...] = ()  # As the OS spells them.
    # The names and counts that go into the key, where `core_types` tells more types apart.
    cores_in_key: tuple[tuple[str, int], ...] = ()

    @property
    def key(self) -> str:
        """Return the hash that stored results are kept under. Its inputs must never change."""
        by_type = [(core_type.name, core_type.count or 0) for core_type in self.core_types]
        cores = sorted(self.cores_in_key or by_type)
        features = [feature for feature in KEY_FEATURES if feature in self.features]
        identity = json.dumps([self.arch, self.name, self.model, cores, features])
        return hashlib.sha256(identity.encode()).hexdigest()[:12]

    @property
    def cores(self) -> int:
        return sum(core_type.count or 0 for core_type in self.core_types)


@dataclass(frozen=True)
class Core:
    """A Core is a physical core that benchfleet may use."""

    cpus: tuple[int, ...]  # Its logical CPUs.
    role: str = "performance"
    numa_node: int = 0


@dataclass(frozen=True)
class Machine:
    cpu: Cpu
    environment: dict[str, str]
    cores: tuple[Core, ...]
    memory_bytes: int
    os: str
    cpu_quota: int | None = None  # Whole CPUs that a cgroup allows.
    adapters: tuple[Adapter, ...] = ()
    no_adapters: str | None = None  # Why they could not be listed.

    @property
    def gpus(self) -> list[Adapter]:
        return [adapter for adapter in self.adapters if adapter.kind != SOFTWARE]

    @property
    def gpu_memory_bytes(self) -> int | None:
        """The memory of the GPU that has most. Apple's GPUs share all of the machine's."""
        shared = (self.memory_bytes for gpu in self.gpus if gpu.backend == "Metal")
        return max(filter(None, (*shared, *(gpu.memory_bytes for gpu in self.gpus))), default=None)


def is_emulated(cpu_name: str | None) -> bool:
    return (cpu_name or "").startswith(f"{EMULATED} ")
