"""An x86-64 thread's registers, and system calls that the tracer makes in its name."""

import ctypes
from functools import cache

from . import ptrace

ARCH_PRCTL, SIGACTION = 158, 13

_NAMES = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp"
_SYSCALL = b"\x0f\x05"
_AT_VDSO = 33  # AT_SYSINFO_EHDR
_NO_SYSCALL = 2**64 - 1


class Registers(ctypes.Structure):
    """struct user_regs_struct"""

    _fields_ = (
        *((name, ctypes.c_uint64) for name in _NAMES.split()),
        ("segments", ctypes.c_uint64 * 7),
    )


def registers_of(thread: int) -> Registers:
    ptrace.transfer_registers(ptrace.GET_REGISTERS, thread, registers := Registers())
    return registers


def set_registers(thread: int, registers: Registers) -> None:
    ptrace.transfer_registers(ptrace.SET_REGISTERS, thread, registers)


def blocked_signals(thread: int) -> int:
    mask = ctypes.c_uint64()
    ptrace.request(ptrace.GET_SIGNAL_MASK, thread, ptrace.WORD, ctypes.byref(mask))
    return mask.value


def block_signals(thread: int, mask: int) -> None:
    ptrace.request(ptrace.SET_SIGNAL_MASK, thread, ptrace.WORD, ctypes.byref(ctypes.c_uint64(mask)))


def call(stops: ptrace.Stops, thread: int, site: int, number: int, *arguments: int) -> int:
    """Have a stopped thread run the `syscall` at an address, and then put it back as it was."""
    saved, mask = registers_of(thread), blocked_signals(thread)
    registers = Registers.from_buffer_copy(saved)
    registers.rip = site
    registers.rax, registers.orig_rax = number, _NO_SYSCALL
    registers.rdi, registers.rsi, registers.rdx, registers.r10 = (*arguments, 0, 0)[:4]
    block_signals(thread, -1)
    set_registers(thread, registers)
    stops.run_to_syscall(thread)
    stops.run_to_syscall(thread)
    answer: int = registers_of(thread).rax
    set_registers(thread, saved)
    block_signals(thread, mask)
    return ctypes.c_int64(answer).value


def site_in_vdso(thread: int) -> int:
    """Return the address of a `syscall` in a new process. It may unmap that, as Valgrind does."""
    words = memoryview(ptrace.read_proc(thread, "auxv")).cast("Q")
    return dict(zip(words[::2], words[1::2], strict=True))[_AT_VDSO] + _syscall_in_vdso()


@cache
def _syscall_in_vdso() -> int:
    """Return the offset of a `syscall` in the vDSO."""
    line = next(line for line in ptrace.read_proc("self", "maps").splitlines() if b"[vdso]" in line)
    start, end = (int(address, 16) for address in line.split()[0].split(b"-"))
    return ctypes.string_at(start, end - start).index(_SYSCALL)
