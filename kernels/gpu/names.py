"""The `device` setting: `gpu`, `gpu2`, `software`, or a set such as `cpu+gpu+gpu2`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import combinations

from benchfleet.kernels.vector.target import Unsupported

CPU, EVERY, SOFTWARE = "cpu", "all", "software"
SHARE_OF = "share of "  # Before a member's name, among a result's counters.

_MEMBER = re.compile(r"cpu|(gpu|software)([2-9]|[1-9][0-9])?")
_ALL_SUBSETS = 3  # With more GPUs than that, there are too many sets to time them all.


@dataclass(frozen=True)
class Adapter:
    name: str
    kind: str  # "discrete", "integrated" or "software"
    backend: str
    driver: str
    model: str  # The vendor's and the device's PCI ids.
    limits: dict[str, int]

    @property
    def key(self) -> str:
        """Stored results hang on it. Mesa puts its own version in brackets after the name."""
        identity = f"{self.name.partition(' (')[0]} {self.model}"
        return sha256(identity.encode()).hexdigest()[:12]


def normal_form(text: str) -> str | None:
    """With its members in order. None if it is no set of devices."""
    members = text.split("+")
    if len(set(members)) < len(members) or not all(map(_MEMBER.fullmatch, members)):
        return text if text == EVERY else None
    return "+".join(sorted(members, key=_kind_and_place))


def _kind_and_place(member: str) -> tuple[str, int]:
    kind = member.rstrip("0123456789")
    return kind, int(member.removeprefix(kind) or 1) - 1


def gpu_names(count: int) -> list[str]:
    return ["gpu", *(f"gpu{number}" for number in range(2, count + 1))]


def sets_of(count: int) -> list[str]:
    """Of so many GPUs, each without the CPU and with it."""
    gpus = gpu_names(count)
    chosen: list[str] = []
    for size in range(1, len(gpus) + 1):
        every_subset = size == 1 or count <= _ALL_SUBSETS
        chosen += map("+".join, combinations(gpus, size) if every_subset else [gpus[:size]])
    return [*chosen, *(f"{CPU}+{it}" for it in chosen)]


def index_of(member: str, adapters: Sequence[Adapter]) -> int:
    """`software2` and so on are more logical devices on the one software adapter."""
    kind, place = _kind_and_place(member)
    own = [at for at, it in enumerate(adapters) if (it.kind == SOFTWARE) == (kind == SOFTWARE)]
    if not own:
        raise Unsupported(f"this node has no {'software adapter' if kind == SOFTWARE else 'GPU'}")
    if kind != SOFTWARE and place >= len(own):
        raise Unsupported(f"this node has no {member}: it has {'+'.join(gpu_names(len(own)))}")
    return own[0 if kind == SOFTWARE else place]


def adapters_in(device: str, adapters: Sequence[Adapter]) -> list[Adapter]:
    return [adapters[index_of(it, adapters)] for it in device.split("+") if it != CPU]
