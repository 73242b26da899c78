"""Keeps a program's SIGSEGV as the program has set it, though each `cpuid` raises one.

If a thread has the signal blocked, Linux unblocks it and drops the handler before the tracer hears
of it. So a seccomp filter shows the tracer each handler that is set. A program that has none gets
a stand-in, which it never sees. A handler that is gone then means that the signal was blocked.
"""

import ctypes
import os
import struct

from . import ptrace, x86

SIGSEGV = 11

_BIT = 1 << SIGSEGV - 1
_DEFAULT, _IGNORED, _STAND_IN = 0, 1, 2  # Handlers.
_ONLY_ONCE = 0x80000000  # SA_RESETHAND
_IGNORED_FIELD, _CAUGHT_FIELD = 33, 34  # Of a stat file.
_BELOW_RED_ZONE = 128 + 32  # Where a struct sigaction can lie, from the stack pointer.

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06  # Classic BPF.
_FILTER = (
    (_LOAD, 0, 0, 0),  # The call's number.
    (_JUMP_IF_EQUAL, 0, 3, x86.SIGACTION),
    (_LOAD, 0, 0, 16),  # Its first argument.
    (_JUMP_IF_EQUAL, 0, 1, SIGSEGV),
    (_RETURN, 0, 0, 0x7FF00000),  # SECCOMP_RET_TRACE
    (_RETURN, 0, 0, 0x7FFF0000),  # SECCOMP_RET_ALLOW
)
_NO_NEW_PRIVILEGES, _SECCOMP, _SET_FILTER = 38, 317, 1
_KEEP_SPECULATION = 4  # Without it, Linux before 5.16 slows a filtered process down.


def install_filter() -> None:
    """Make this process and its children stop whenever they set or read the handler."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in _FILTER))
    program = struct.pack("HP", len(_FILTER), ctypes.addressof(code))
    ptrace.libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_long, (1, 0, 0, 0)))
    if ptrace.libc.syscall(_SECCOMP, _SET_FILTER, _KEEP_SPECULATION, program):
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")


class _Process:
    """What the threads of a process share."""

    def __init__(self, handler: int = _DEFAULT, flags: int = 0, site: int = 0) -> None:
        self.handler, self.flags = handler, flags
        self.site = site  # Of a `syscall` that the tracer can use.


class Handlers:
    def __init__(self, stops: ptrace.Stops) -> None:
        self._stops = stops
        self._processes: dict[int, _Process] = {}  # By thread.

    def on_new_thread(self, thread: int) -> None:
        lines = ptrace.read_proc(thread, "status").splitlines()
        status = dict(line.split(b":", 1) for line in lines)
        if (leader := int(status[b"Tgid"])) != thread:
            self._processes[thread] = self._processes.get(leader, _Process())
        else:
            parent = self._processes.get(int(status[b"PPid"]), _Process())
            self._processes[thread] = _Process(**vars(parent))

    def on_exec(self, thread: int, site: int) -> None:
        self._processes[thread] = _Process(_IGNORED, site=site)
        if not int(ptrace.stat_of(thread)[_IGNORED_FIELD]) & _BIT:
            self._set(thread, _STAND_IN)

    def on_sigaction(self, thread: int) -> None:
        self._stops.run_to_syscall(thread)
        if (registers := x86.registers_of(thread)).rax:
            return
        self._processes[thread].site = registers.rip - 2
        new, old = registers.rsi, registers.rdx
        if old and ptrace.read_word(thread, old) == _STAND_IN:
            ptrace.write_word(thread, old, _DEFAULT)
        if new:
            self._read(thread)
            if self._processes[thread].handler == _DEFAULT:
                self._set(thread, _STAND_IN)

    def restore(self, thread: int, stat: list[bytes]) -> None:
        """Undo what a `cpuid` has done to the signal."""
        handler = self._processes[thread].handler
        is_intact = (int(stat[_IGNORED_FIELD]) | int(stat[_CAUGHT_FIELD])) & _BIT
        if handler != _DEFAULT and not is_intact:
            self._set(thread, handler)
            if handler != _IGNORED:
                x86.block_signals(thread, x86.blocked_signals(thread) | _BIT)

    def pass_on(self, thread: int) -> int:
        """Prepare for a SIGSEGV that is the program's own. Return the signal to deliver."""
        if (process := self._processes[thread]).handler == _STAND_IN:
            self._set(thread, _DEFAULT)
            os.kill(thread, SIGSEGV)
            return 0
        if process.flags & _ONLY_ONCE:
            process.handler = _DEFAULT
        return SIGSEGV

    def _read(self, thread: int) -> int:
        """Note the present handler, and return where its whole struct sigaction now lies."""
        process = self._processes[thread]
        place: int = x86.registers_of(thread).rsp - _BELOW_RED_ZONE
        self._sigaction(thread, 0, place)
        process.handler = ptrace.read_word(thread, place)
        process.flags = ptrace.read_word(thread, place + ptrace.WORD)
        return place

    def _set(self, thread: int, handler: int) -> None:
        """Change the handler, and keep its flags and its mask."""
        ptrace.write_word(thread, place := self._read(thread), handler)
        self._sigaction(thread, place, 0)
        self._processes[thread].handler = handler

    def _sigaction(self, thread: int, new: int, old: int) -> None:
        site = self._processes[thread].site
        x86.call(self._stops, thread, site, x86.SIGACTION, SIGSEGV, new, old, ptrace.WORD)
