"""The names of devices (`gpu`, `gpu2`, `software`, or a set like `cpu+gpu`) and of back ends."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import combinations

from benchfleet.kernels.vector.target import Unsupported

CPU, ALL_DEVICES = "cpu", "all"
DISCRETE, INTEGRATED, SOFTWARE = "discrete", "integrated", "software"  # The kinds of adapter.
# The data that a case's calls go through in turn: several times the largest cache of such a device,
# which is 256 MiB for a card. A software adapter's speed is of no interest.
ROTATED_BYTES = {DISCRETE: 1 << 30, INTEGRATED: 512 << 20, SOFTWARE: 64 << 10}
WGPU, TRITON = BACKENDS = "wgpu", "triton"  # A name that gives no back end means the first.
SHARE_OF = "share of "  # Before a member's name, among a result's counters.

_MEMBER = re.compile(r"cpu|(gpu|software)([2-9]|[1-9][0-9])?")
_MAX_FOR_ALL_SETS = 3  # With more GPUs than this, there are too many sets to time them all.


@dataclass(frozen=True)
class Adapter:
    name: str
    kind: str  # DISCRETE, INTEGRATED or SOFTWARE.
    backend: str
    driver: str
    model: str  # The vendor's and the device's PCI ids.
    limits: dict[str, int]
    memory_bytes: int | None = None  # Its own, where the driver says.
    uuid: str | None = None  # Of an NVIDIA card, as NVML spells it.

    @property
    def key(self) -> str:
        """Return the id that results are stored under, without Mesa's version after the name."""
        identity = f"{self.name.partition(' (')[0]} {self.model}"
        return sha256(identity.encode()).hexdigest()[:12]


# What `device=software` means to the native back end.
INTERPRETER = Adapter("Triton's interpreter", SOFTWARE, "Triton", "NumPy", "0000:0000", {})


def normalize_devices(text: str) -> str | None:
    """Return a set of devices with its members in order, or None if `text` is not one."""
    members = text.split("+")
    if len(set(members)) < len(members) or not all(map(_MEMBER.fullmatch, members)):
        return text if text == ALL_DEVICES else None
    return "+".join(sorted(members, key=_kind_and_number))


def _kind_and_number(member: str) -> tuple[str, int]:
    kind = member.rstrip("0123456789")
    return kind, int(member.removeprefix(kind) or 1) - 1


def gpu_names(count: int) -> list[str]:
    return ["gpu", *(f"gpu{number}" for number in range(2, count + 1))]


def device_sets(count: int) -> list[str]:
    """Return the sets of `count` GPUs that are timed, each without the CPU and with it."""
    gpus = gpu_names(count)
    chosen: list[str] = []
    for size in range(1, len(gpus) + 1):
        every_subset = size == 1 or count <= _MAX_FOR_ALL_SETS
        chosen += map("+".join, combinations(gpus, size) if every_subset else [gpus[:size]])
    return [*chosen, *(f"{CPU}+{devices}" for devices in chosen)]


def adapter_index(member: str, adapters: Sequence[Adapter]) -> int:
    """Return the index of a device's adapter. `software2` and so on share the software adapter."""
    kind, number = _kind_and_number(member)
    found = [i for i, card in enumerate(adapters) if (card.kind == SOFTWARE) == (kind == SOFTWARE)]
    if not found:
        raise Unsupported(f"this node has no {'software adapter' if kind == SOFTWARE else 'GPU'}")
    if kind != SOFTWARE and number >= len(found):
        raise Unsupported(f"this node has no {member}: it has {'+'.join(gpu_names(len(found)))}")
    return found[0 if kind == SOFTWARE else number]


def adapters_in(device: str, adapters: Sequence[Adapter], backend: str | None) -> list[Adapter]:
    return [
        INTERPRETER
        if (name, backend) == (SOFTWARE, TRITON)
        else adapters[adapter_index(name, adapters)]
        for name in device.split("+")
        if name != CPU
    ]
