"""Notes which of some functions the traced programs run. Each stops a process at most once."""

# ruff: noqa: PTH123
import ctypes
import json
import os
from collections.abc import Iterator

from . import ptrace

_SIGTRAP = 5
_IS_X86 = os.uname().machine == "x86_64"
_TRAP = b"\xcc" if _IS_X86 else bytes.fromhex("000020d4")  # int3, or brk #0.
# Among a thread's registers: how many there are, and the place of the program counter.
_REGISTERS, _COUNTER = (27, 16) if _IS_X86 else (34, 32)
_SYSCALL, _MMAP = (15, 9) if _IS_X86 else (8, 222)  # The register with a call's number, and mmap's.


class Breakpoints:
    """`wanted` is a JSON file with offsets by binary. `log` gets a line for each that is run."""

    def __init__(self, wanted: str, log: str) -> None:
        with open(wanted) as file:
            self._offsets = {binary: set(offsets) for binary, offsets in json.load(file).items()}
        self._log = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._seen: set[tuple[str, int]] = set()

    def on_syscall(self, thread: int) -> None:
        if _registers_of(thread)[_SYSCALL] == _MMAP:  # It may have loaded a library.
            self.plant(thread)

    def plant(self, thread: int) -> None:
        for binary, offset, address in self._mapped(thread):
            if (binary, offset) not in self._seen:
                _write(thread, address, _TRAP)

    def on_signal(self, thread: int, signal: int) -> int:
        """Return the signal to deliver, or 0."""
        if signal != _SIGTRAP:
            return signal
        registers = _registers_of(thread)
        registers[_COUNTER] -= 1 if _IS_X86 else 0
        for binary, offset, address in self._mapped(thread):
            if address == registers[_COUNTER]:
                with open(binary, "rb") as file:
                    _write(thread, address, os.pread(file.fileno(), len(_TRAP), offset))
                ptrace.transfer_registers(ptrace.SET_REGISTERS, thread, registers)
                self._seen.add((binary, offset))
                os.write(self._log, f"{json.dumps([binary, offset])}\n".encode())
                return 0
        return signal

    def _mapped(self, thread: int) -> Iterator[tuple[str, int, int]]:
        """Yield each wanted binary and offset that a process has as code, with its address."""
        for line in os.fsdecode(ptrace.read_proc(thread, "maps")).splitlines():
            span, rights, first, _, _, *binary = line.split(maxsplit=5)
            if "x" in rights and binary and binary[0] in self._offsets:
                start, end = (int(address, 16) for address in span.split("-"))
                for offset in self._offsets[binary[0]]:
                    if start <= (address := start + offset - int(first, 16)) < end:
                        yield binary[0], offset, address


def _registers_of(thread: int) -> "ctypes.Array[ctypes.c_uint64]":
    registers = (ctypes.c_uint64 * _REGISTERS)()
    ptrace.transfer_registers(ptrace.GET_REGISTERS, thread, registers)
    return registers


def _write(thread: int, address: int, code: bytes) -> None:
    at = address % ptrace.WORD
    word = bytearray(ptrace.read_word(thread, address - at).to_bytes(ptrace.WORD, "little"))
    word[at : at + len(code)] = code
    ptrace.write_word(thread, address - at, int.from_bytes(word, "little"))
