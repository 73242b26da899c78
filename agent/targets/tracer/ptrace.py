"""Linux's ptrace(2), as far as the tracer needs it."""

# pathlib is slow to load.
# ruff: noqa: PTH123
import ctypes
import os
from collections import deque
from typing import Any

PEEK, POKE, CONTINUE, DETACH, TO_SYSCALL = 2, 5, 7, 17, 24
GET_SIGNAL_INFO, GET_REGISTERS, SET_REGISTERS = 0x4202, 0x4204, 0x4205
SEIZE, INTERRUPT, LISTEN = 0x4206, 0x4207, 0x4208
GET_SIGNAL_MASK, SET_SIGNAL_MASK = 0x420A, 0x420B
EXEC_EVENT, SECCOMP_EVENT, STOP_EVENT = 4, 7, 128
AT_SYSCALL = 0x85  # In place of a signal, at a system call's entry and exit.
WORD = 8

_ALL_THREADS = 0x40000000  # __WALL
_GENERAL_REGISTERS = 1  # NT_PRSTATUS

libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p
libc.ptrace.restype = ctypes.c_ulong


def request(kind: int, thread: int, address: Any = 0, data: Any = 0) -> int:
    """Make a request. ProcessLookupError means that the thread has been killed."""
    ctypes.set_errno(0)
    answer: int = libc.ptrace(kind, thread, address, data)
    if number := ctypes.get_errno():
        raise OSError(number, os.strerror(number))
    return answer


def read_word(thread: int, address: int) -> int:
    return request(PEEK, thread, address)


def write_word(thread: int, address: int, word: int) -> None:
    request(POKE, thread, address, word)


def transfer_registers(kind: int, thread: int, registers: Any) -> None:
    """Get or set a thread's registers, in a structure of its architecture."""
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    request(kind, thread, _GENERAL_REGISTERS, vector)
    if vector[1] != ctypes.sizeof(registers):
        raise SystemExit("CPU features cannot be hidden from a 32-bit program")


def read_proc(thread: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{thread}/{name}", "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        raise ProcessLookupError from None


def stat_of(thread: int) -> list[bytes]:
    """Return the fields of a thread's stat file, at their numbers in proc(5)."""
    return [b"", b"", b"", *read_proc(thread, f"task/{thread}/stat").rpartition(b")")[2].split()]


def signal_of(status: int) -> int:
    return status >> 8 & 0xFF


def event_of(status: int) -> int:
    return status >> 16


class Stops:
    """The stops and the ends of all traced threads."""

    def __init__(self) -> None:
        self._postponed = deque[tuple[int, int]]()

    def next(self) -> tuple[int, int]:
        """Return a thread, and its status."""
        return self._postponed.popleft() if self._postponed else os.waitpid(-1, _ALL_THREADS)

    def run_to_syscall(self, thread: int) -> None:
        """Let a thread run until it enters or leaves a system call."""
        request(TO_SYSCALL, thread)
        while True:
            # A killed leader is not reported until its other threads have been.
            stopped, status = os.waitpid(-1, _ALL_THREADS)
            if stopped != thread:
                self._postponed.append((stopped, status))
            elif not os.WIFSTOPPED(status):
                self._postponed.append((stopped, status))
                raise ProcessLookupError
            elif signal_of(status) == AT_SYSCALL:
                return
            else:
                request(TO_SYSCALL, thread, 0, 0 if event_of(status) else signal_of(status))
