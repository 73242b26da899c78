"""How the nodes that `nodes add` has enrolled get their agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

SLURM = "slurm:"


@dataclass(frozen=True)
class Head:
    """What a server tells new agents."""

    address: str
    token_file: str
    program: str  # The path of its own `benchfleet`.
    version: str  # Of benchfleet and Python.
    has_own_tls: bool


@dataclass(frozen=True)
class Enrolment:
    address: str = ""  # ssh://HOST or slurm:PARTITION.
    labels: Mapping[str, str] = field(default_factory=dict)
    allow_projects: bool = False
    tls: str | None = None  # A folder on the node.
    # Over ssh:
    python: str | None = None
    extra: str | None = None
    # With Slurm:
    program: str | None = None
    sbatch: Sequence[str] = ()

    @property
    def partition(self) -> str | None:
        return self.address.removeprefix(SLURM) if self.address.startswith(SLURM) else None


@dataclass(frozen=True)
class Absence:
    """Why a node that work waits for takes none."""

    reason: str
    expected: bool = True  # If so, work waits for as long as it takes.


@dataclass(frozen=True)
class Changes:
    """What came of adding, upgrading or removing nodes."""

    done: Sequence[str]  # Nodes' names.
    failures: Sequence[str]
