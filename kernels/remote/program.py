"""The program on a target that runs the kernels. server.c describes what is said to it."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np

from benchfleet.kernels.buffers import Array

SERVER = Path(__file__).with_name("server.c")


class Do(IntEnum):
    MAP, HASH, FILL, READ, TIME = range(5)


@dataclass(frozen=True)
class Program:
    """The agent provides these two."""

    start: Callable[[Sequence[Path]], None]  # Links some files, and runs that in place of the last.
    talk: Callable[[bytes], bytes]

    def ask(self, do: Do, *parts: Sequence[int] | Array) -> Array:
        arrays = (
            part if isinstance(part, np.ndarray) else np.array(part, "<i8")
            for part in ([do], *parts)
        )
        request = b"".join(array.tobytes() for array in arrays)
        return np.frombuffer(self.talk(struct.pack("<I", len(request)) + request)[4:], "<u8")
