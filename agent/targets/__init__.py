"""Where a measured process runs. Every worker of an experiment is started by a target."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from benchfleet.agent.measure.process import Worker


class Target(Protocol):
    def lanes(self) -> list[int]:
        """Return a CPU of each core that can run replicates beside the others. At least one."""

    def start(
        self,
        python: str,
        program: Sequence[str],
        variables: Mapping[str, str],
        cpus: Sequence[int],
        folder: Path | None = None,
    ) -> Worker:
        """Start a worker. `program` is a module of agent/workers, then its arguments."""
