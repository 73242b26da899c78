"""Measures a core's clock with no counter and no rights, by a chain of dependent additions.

Each takes one cycle. They add a register, since recent Intel cores fold additions of constants.
"""

from __future__ import annotations

import ctypes
import mmap
import platform
import struct
import sys
from collections.abc import Callable
from functools import cache
from time import perf_counter

_ADDITIONS = 256  # In one turn of the loop, whose own counting runs beside them.
_TURNS = 400  # About 30 µs, so that most chains meet no interrupt.
_CHAINS = 3

# The machine code of `chain(turns, addend)`.
_CODE = {
    "x86_64": b"\x48\x01\xf0" * _ADDITIONS  # add rax, rsi
    + b"\x48\xff\xcf"  # dec rdi
    + b"\x0f\x85"  # jnz to the start
    + struct.pack("<i", -3 * _ADDITIONS - 9)
    + b"\xc3",  # ret
    "aarch64": struct.pack(
        f"<{_ADDITIONS + 3}I",
        *[0x8B010042] * _ADDITIONS,  # add x2, x2, x1
        0xF1000400,  # subs x0, x0, 1
        0x54000001 | (-_ADDITIONS - 1) % (1 << 19) << 5,  # b.ne to the start
        0xD65F03C0,  # ret
    ),
}


def hertz() -> float | None:
    """Return the clock of the core that this thread is on; None where it cannot be measured."""
    if not (chain := _chain()):
        return None
    # The difference leaves out the cost of a call, and of reading the time.
    long, short = (min(_seconds(chain, 1 + turns) for _ in range(_CHAINS)) for turns in (_TURNS, 0))
    return _TURNS * _ADDITIONS / (long - short) if long > 2 * short else None


def _seconds(chain: Callable[[int, int], None], turns: int) -> float:
    start = perf_counter()
    chain(turns, 1)
    return perf_counter() - start


@cache
def _chain() -> Callable[[int, int], None] | None:
    """Only Linux keeps a thread on one core. Its policy may forbid running new code."""
    code = _CODE.get(platform.machine())
    if not code or sys.platform != "linux" or struct.calcsize("P") != 8:
        return None
    page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    page.write(code)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    rights = mmap.PROT_READ | mmap.PROT_EXEC
    if ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), ctypes.c_size_t(len(page)), rights):
        return None
    chain = ctypes.PYFUNCTYPE(None, ctypes.c_long, ctypes.c_long)(address)
    chain.page = page  # type: ignore[attr-defined]
    return chain
