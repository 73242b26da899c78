"""A team whose threads are on a target. Its arrays are filled and checked on the host."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchfleet.kernels import buffers
from benchfleet.kernels.harness import Arguments, Kernel, Placement, Sampler, Team
from benchfleet.kernels.remote.memory import Memory
from benchfleet.kernels.remote.program import SERVER, Do, Program
from benchfleet.kernels.vector import cross
from benchfleet.kernels.vector.target import Target, Unsupported

T = TypeVar("T")
_ARGUMENTS = 24  # As in server.c.
# The target takes samples ahead, so that no core falls idle while a request is under way.
_MOST_AHEAD, _AHEAD_NANOSECONDS = 32, 30_000_000


class RemoteTeam(Team):
    is_remote = True

    def __init__(self, placement: Placement, program: Program) -> None:
        if placement.memory_cpus:
            raise Unsupported("a target's memory is not placed by NUMA node")
        self.placement, self.size, self._program = placement, len(placement.cpus), program
        self._target, self._folder = Target.of_process(), Path(os.environ["NUMBA_CACHE_DIR"])
        self._memory = Memory(program, 32 if self._target.level.arch == "arm" else 64)
        self._objects: dict[str, Path] = {}  # By kernel, in the order of the program's table.
        self._linked, self._is_sent, self._is_checked = 0, False, False
        self._ahead: tuple[object, deque[float]] = None, deque()

    @contextmanager
    def in_use(self) -> Iterator["RemoteTeam"]:
        buffers.address_elsewhere = self._memory.address
        try:
            yield self
        finally:
            buffers.address_elsewhere = None

    def map(self, work: Callable[[int], T]) -> list[T]:
        return [work(thread) for thread in range(self.size)]

    def pin(self, cpus: Sequence[int]) -> None:
        pass

    def call(self, sample: Sampler, calls: int = 1) -> None:
        self._is_sent, self._is_checked, self._ahead = False, True, (None, deque())
        sample(calls)
        self._is_checked = False
        self._memory.fetch()

    def run_once(self, kernel: Kernel, *arguments: int) -> None:
        self.call(self.sampler(kernel, [arguments], lockstep=False, keep=None))

    def sampler(
        self, kernel: Kernel, arguments: Sequence[Arguments], *, lockstep: bool, keep: object
    ) -> Sampler:
        if kernel.name not in self._objects:
            self._objects[kernel.name] = self._compiled(kernel, arguments[0])
        number, self._is_sent = list(self._objects).index(kernel.name), False
        work = np.zeros((len(arguments), 1 + _ARGUMENTS), "<i8")
        for row, cpu, of_thread in zip(work, self.placement.cpus, arguments, strict=False):
            flat = [
                cpu,
                *chain.from_iterable(
                    part if isinstance(part, tuple) else [part] for part in of_thread
                ),
            ]
            row[: len(flat)] = flat

        def sample(repeats: int) -> float:
            if self._ahead[0] != (sample, repeats) or not self._ahead[1]:
                per_barrier = 1 if lockstep and len(work) > 1 else repeats
                most = 1 if self._is_checked else _MOST_AHEAD
                self._start()
                plan = [number, len(work), repeats, per_barrier, most, _AHEAD_NANOSECONDS]
                spans = self._program.ask(Do.TIME, plan, work).reshape(len(work), -1, 2)
                seconds = (spans[..., 1].max(axis=0) - spans[..., 0].min(axis=0)) * 1e-9
                # The last first, since those found the core awake and the caches warm.
                self._ahead = (sample, repeats), deque(seconds[::-1].tolist())
            return max(self._ahead[1].popleft(), 1e-9)

        return sample

    def _compiled(self, kernel: Kernel, arguments: Arguments) -> Path:
        symbol = _symbol(kernel.name)
        if not (file := self._folder / f"{symbol}.o").exists():
            _write(
                file,
                cross.object_code(
                    kernel.function, (0, 0, 0, 0, 0, arguments), symbol, self._target
                ),
            )
        return file

    def _start(self) -> None:
        """See that the target runs a program with all kernels so far, and has the arrays."""
        if self._linked != len(self._objects):
            symbols = list(map(_symbol, self._objects))
            text = "".join(f"void {symbol}(void);\n" for symbol in symbols)
            text += f"void (*const kernels[])(void) = {{{', '.join(symbols)}}};\n"
            _write(table := self._folder / f"{_symbol(text)}.c", text.encode())
            self._program.start([SERVER, table, *self._objects.values()])
            self._linked, self._is_sent = len(self._objects), False
            self._memory.forget()
        if not self._is_sent:
            self._memory.send()
            self._is_sent = True


def _symbol(name: str) -> str:
    return f"kernel_{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def _write(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    (partial := file.with_suffix(f".{os.getpid()}")).write_bytes(content)
    partial.replace(file)
