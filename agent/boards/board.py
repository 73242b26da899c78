"""A target, as a node's tasks use it. Its connection lasts from one round to the next."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count

from benchfleet.agent.boards import addresses, describing
from benchfleet.agent.boards.addresses import Emulator
from benchfleet.agent.boards.connecting import connect
from benchfleet.agent.boards.link import Request
from benchfleet.agent.boards.store import Store
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.machine.linux import Linux
from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure import watchdog
from benchfleet.agent.measure.host_lock import DEFAULT_FILE, host_lock
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.ssh import Unreachable

REBOOT_SECONDS = 120  # For which a round waits until the target answers again.
COOLING_SECONDS = 120  # In all of one round.
_COOLER = 5  # °C under the limit, at which measuring goes on.
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_connected: dict[str, "Board"] = {}


class Board:
    def __init__(self, target: str, node: NodeSettings) -> None:
        self.address, self.cache = addresses.parse(target), node.cache
        self.emulator = self.address if isinstance(self.address, Emulator) else None
        connection = connect(self.address, node)
        self.link, self.arch, self.folder = connection.link, connection.arch, connection.folder
        self.work = f"{self.folder}/work"  # It is there while the board is held.
        self._taken = set[int]()
        self._has_loader: dict[str, bool] = {}
        self.refresh()

    def read(self, *patterns: str) -> dict[str, str]:
        return _texts(self.link.ask("read", *patterns).fields)

    def refresh(self) -> None:
        files = self.read(*describing.FILES)
        self.machine: Machine = describing.machine_of(files, self.arch.name)
        if self.emulator:
            self.machine = describing.emulated(self.machine, self.emulator, self.cache)
        self.too_hot = describing.too_hot_from(files)
        self.is_this_host = files.get(_BOOT_ID, "?").strip() == Linux().read(_BOOT_ID.lstrip("/"))

    @property
    def cpus(self) -> list[int]:
        return sorted(cpu for core in self.machine.cores for cpu in core.cpus)

    @property
    def celsius(self) -> float | None:
        return None if self.emulator else self.link.celsius

    def hertz(self, cpu: int) -> float | None:
        return None if self.emulator else float(self.link.ask("clock", cpu).fields[0]) or None

    def free_bytes(self) -> int:
        (meminfo,) = self.read("/proc/meminfo").values()
        return describing.memory_bytes(meminfo, "MemAvailable", "MemFree")

    @cached_property
    def python(self) -> str | None:
        """The version of its `python3`."""
        return (
            None if self.emulator else self.printed("python3", "-V").removeprefix("Python ") or None
        )

    def has_loader(self, path: str) -> bool:
        if path not in self._has_loader:
            self._has_loader[path] = not self.emulator and bool(self.link.ask("list", path).fields)
        return self._has_loader[path]

    def printed(self, *words: str) -> str:
        """Return the end of what a short command prints, or nothing if it fails."""
        reply = self.link.ask("run", 60, "", "/", ",".join(map(str, self.cpus)), "", "", *words)
        return reply.fields[3].decode(errors="replace").strip() if reply.status == "ok" else ""

    @contextmanager
    def held(self) -> Iterator[None]:
        """Have the target alone. The host is free for others, unless it is the target too."""
        # An agent on the target takes this same lock.
        file = f"{self.folder}/lock" if self.is_this_host else DEFAULT_FILE
        with self.host_lock(for_build=False):
            listing: Request = "list", f"{self.folder}/store/*"
            with watchdog.step():
                while (replies := self.link.ask_all([("lock", file, self.work), listing]))[
                    0
                ].status != "ok":
                    time.sleep(0.5)
            self.store = Store(self.link, self.folder, replies[1].fields)
            self._taken, self.cooled_seconds = set(), 0
            self.visit = secrets.token_hex(4)  # Names this time of holding it.
            try:
                yield
            finally:
                with suppress(Unreachable):  # The runner then tidies up by itself.
                    self.link.ask_all([self.store.evicting(), ("unlock",)])

    @contextmanager
    def host_lock(self, *, for_build: bool) -> Iterator[None]:
        """Take the host's lock for a build, or for a whole round if the host is the target."""
        if for_build == self.is_this_host:
            yield
        else:
            with host_lock():
                yield

    def take_slot(self) -> int:
        """Return a number for a program that is to stay."""
        self._taken.add(slot := next(slot for slot in count() if slot not in self._taken))
        return slot

    def free_slot(self, slot: int) -> None:
        self._taken.discard(slot)

    @property
    def is_hot(self) -> bool:
        return (self.celsius or 0) >= self.too_hot

    @property
    def may_be_slowed(self) -> bool:
        return (self.celsius or 0) >= self.too_hot + _COOLER

    def log(self) -> str:
        """Return lines on the present round."""
        copied, waited = self.store.copied_bytes, self.cooled_seconds
        lines = [f"copied {copied / 1e6:.1f} MB to the target\n"] * bool(copied)
        return "".join(lines + [f"waited {waited} s for the target to cool\n"] * bool(waited))

    def wait_until_cool(self) -> None:
        if self.is_hot:
            with watchdog.step(COOLING_SECONDS):
                while (
                    self.celsius or 0
                ) > self.too_hot - _COOLER and self.cooled_seconds < COOLING_SECONDS:
                    time.sleep(1)
                    self.cooled_seconds += 1
                    self.link.ask("nothing")


def board_of(node: NodeSettings, patience: float = 0) -> Board:
    """Return a node's target as it is now. Try to reach it for `patience` seconds."""
    assert node.target
    deadline = time.monotonic() + patience
    if (board := _connected.pop(node.target, None)) and board.link.is_open:
        with suppress(Unreachable):
            board.refresh()
            return _connected.setdefault(node.target, board)
    with watchdog.step(patience + watchdog.OWN_STEP):
        while True:
            try:
                return _connected.setdefault(node.target, Board(node.target, node))
            except Unreachable as error:
                if time.monotonic() >= deadline:
                    raise BenchfleetError(f"cannot use {node.target}: {error}") from None
                time.sleep(1)


def _texts(fields: list[bytes]) -> dict[str, str]:
    pairs = zip(fields[::2], fields[1::2], strict=True)
    return {os.fsdecode(path): content.decode(errors="replace") for path, content in pairs}
