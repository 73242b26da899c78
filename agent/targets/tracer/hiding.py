"""Hides CPU features from the traced programs. docs/levels.md explains both methods."""

import ctypes
import mmap
import os
from collections.abc import Sequence

from . import ptrace, segv, x86
from .repeats import Repeats

Masks = Sequence[Sequence[int]]  # Each is a word, as in cpu_features.py, and the bits to clear.

_SET_CPUID = 0x1012
_CPUID, _LOW = 0xA20F, 0xFFFFFFFF
_FROM_KERNEL = 0x80  # SI_KERNEL, a signal's code for a protection fault.
_STACK_FIELD, _CPU_FIELD = 28, 39  # Of a stat file.
_WITH_SUBLEAVES = (7,)
# void cpuid(uint32_t *answer, uint32_t leaf, uint32_t subleaf)
_RUN_CPUID = bytes.fromhex("53 89f0 89d1 0fa2 8907 895f04 894f08 89570c 5b c3")


class Hiding:
    """Hides nothing. Each method is called at a stop of that kind."""

    def prepare(self) -> None:
        """Set the first process up, just before it starts its program."""

    def on_new_thread(self, thread: int) -> None:
        pass

    def on_exec(self, thread: int) -> None:
        pass

    def on_filtered_call(self, thread: int) -> None:
        pass

    def on_signal(self, thread: int, signal: int) -> int:
        """Return the signal to deliver, or 0."""
        return signal


class ByHwcaps(Hiding):
    """On ARM, a program finds the features in the auxiliary vector on its stack."""

    def __init__(self, masks: Masks) -> None:
        self._masks = {mask[0]: mask[-1] for mask in masks}

    def on_exec(self, thread: int) -> None:
        ptrace.transfer_registers(ptrace.GET_REGISTERS, thread, (ctypes.c_uint64 * 34)())
        address = int(ptrace.stat_of(thread)[_STACK_FIELD])
        address += ptrace.WORD * (ptrace.read_word(thread, address) + 2)  # Past the arguments,
        while ptrace.read_word(thread, address):  # and the environment.
            address += ptrace.WORD
        address += ptrace.WORD
        while entry := ptrace.read_word(thread, address):
            if bits := self._masks.get(entry):
                value = ptrace.read_word(thread, address + ptrace.WORD)
                ptrace.write_word(thread, address + ptrace.WORD, value & ~bits)
            address += 2 * ptrace.WORD


class ByCpuid(Hiding):
    """On x86, each `cpuid` is made to fault, and the tracer answers it."""

    def __init__(self, masks: Masks, stops: ptrace.Stops, repeats: Repeats | None) -> None:
        self._masks, self._stops, self._handlers = masks, stops, segv.Handlers(stops)
        self._repeats = repeats
        self._code = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_WRITE | mmap.PROT_EXEC)
        self._code.write(_RUN_CPUID)
        kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_uint32)
        self._run_cpuid = kind(ctypes.addressof(ctypes.c_char.from_buffer(self._code)))
        self._cpu = -1

    def prepare(self) -> None:
        segv.install_filter()

    def on_new_thread(self, thread: int) -> None:
        self._handlers.on_new_thread(thread)

    def on_exec(self, thread: int) -> None:
        self._stops.run_to_syscall(thread)  # Out of execve.
        site = x86.site_in_vdso(thread)
        if x86.call(self._stops, thread, site, x86.ARCH_PRCTL, _SET_CPUID, 0):
            raise SystemExit("this CPU cannot make cpuid fault")
        self._handlers.on_exec(thread, site)

    def on_filtered_call(self, thread: int) -> None:
        self._handlers.on_sigaction(thread)

    def on_signal(self, thread: int, signal: int) -> int:
        if signal != segv.SIGSEGV:
            return signal
        registers, details = x86.registers_of(thread), (ctypes.c_int * 32)()
        ptrace.request(ptrace.GET_SIGNAL_INFO, thread, 0, details)
        if details[2] != _FROM_KERNEL or not _is_cpuid(thread, registers.rip):
            return self._handlers.pass_on(thread)
        self._handlers.restore(thread, stat := ptrace.stat_of(thread))
        cpu, asked = int(stat[_CPU_FIELD]), (registers.rax & _LOW, registers.rcx & _LOW)
        if self._repeats:
            self._repeats.note((thread, cpu, registers.rip), asked[0])
        answer = self._answer(cpu, *asked)
        registers.rax, registers.rbx, registers.rcx, registers.rdx = answer
        registers.rip += 2
        x86.set_registers(thread, registers)
        return 0

    def _answer(self, cpu: int, leaf: int, subleaf: int) -> list[int]:
        if cpu != self._cpu:  # The cores of a hybrid CPU answer differently.
            os.sched_setaffinity(0, [cpu])
            self._cpu = cpu
        self._run_cpuid(answer := (ctypes.c_uint32 * 4)(), leaf, subleaf)
        for *word, register, bits in self._masks:
            if word == [leaf, subleaf if leaf in _WITH_SUBLEAVES else 0]:
                answer[register] &= ~bits
        return answer[:]


def _is_cpuid(thread: int, address: int) -> bool:
    # A word that starts at the instruction may reach past the end of its mapping.
    words = (ptrace.read_word(thread, at - at % 8) >> at % 8 * 8 for at in (address, address + 1))
    first, second = (word & 0xFF for word in words)
    return second << 8 | first == _CPUID
