"""The node's own machine, as it is."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.placement import cores_in_order, usable_cores
from benchfleet.agent.measure.process import Worker

_MOST_LANES = 8  # Few cases need more replicates at once, and each lane adds to the load on memory.


@dataclass(frozen=True)
class Here:
    machine: Machine

    def lanes(self) -> list[int]:
        """Return cores of one kind and one NUMA node. Only Linux can keep a process on its core."""
        cores = cores_in_order(self.machine, "performance") or self.machine.cores
        near = [core.cpus[0] for core in cores if core.numa_node == cores[0].numa_node]
        most = min(usable_cores(self.machine), _MOST_LANES) if sys.platform == "linux" else 1
        return near[: max(1, most)]

    def start(
        self,
        python: str,
        program: Sequence[str],
        variables: Mapping[str, str],
        cpus: Sequence[int],
        folder: Path | None = None,
    ) -> Worker:
        return Worker(python, program, variables, cpus, folder)
