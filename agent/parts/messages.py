"""What a check asks of a node, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from benchfleet.agent.measure.messages import Status

MATRIX_FILE, CURVE_FILE = "latencies.json", "soak.json"  # Attachments.


class Kind(StrEnum):
    """The kinds of part. A part's name is its kind, and then which one: `core 3`, `link to b`."""

    CORE = "core"
    CORES = "cores"  # All together: their number, and the links between them.
    MEMORY = "memory"
    DISK = "disk"
    LINK = "link"
    NETWORK = "network"  # A node's own end of all its links.
    COOLING = "cooling"

    @classmethod
    def of(cls, part: str) -> "Kind":
        return cls(part.partition(" ")[0])


@dataclass(frozen=True)
class PartReading:
    """One test of one part."""

    part: str
    test: str
    samples: Sequence[float] = ()  # Each is the best of a separate look.
    make: str = ""  # What another part, or this one in the past, must share to compare with it.
    role: str = ""  # That of a core on a hybrid chip.
    status: Status = Status.OK
    reason: str | None = None
    doubt: str | None = None  # How the machine was busy.

    @property
    def kind(self) -> Kind:
        return Kind.of(self.part)

    @property
    def case(self) -> str:
        return f"{self.part.replace(' to ', ' ', 1).replace(' ', '/', 1)}/{self.test}"


@dataclass(frozen=True)
class PartsRequest:
    kinds: Sequence[Kind]
    disk_folder: str | None = None
    soak_seconds: float = 0


@dataclass(frozen=True)
class LinkRequest:
    partner: str
    address: tuple[str, int]  # Its.
    secret: str  # Only this pair has it.
    listens: bool


@dataclass(frozen=True)
class PartsFound:
    readings: Sequence[PartReading]
    attachments: Mapping[str, Mapping[str, bytes]] = field(default_factory=dict)  # By case.
    address: tuple[str, int] | None = None  # On which the node can listen for a partner.
    is_virtual: bool = False
