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


class Handlers:
    def __init__(self, stops: ptrace.Stops) -> None:
        self._stops = stops
        # By thread: its process's handler and flags. The threads of a process share one list.
        self._actions: dict[int, list[int]] = {}

    def on_new_thread(self, thread: int) -> None:
        lines = ptrace.read_proc(thread, "status").splitlines()
        status = dict(line.split(b":", 1) for line in lines)
        if (process := int(status[b"Tgid"])) != thread:
            self._actions[thread] = self._actions.get(process, [_DEFAULT, 0])
        else:
            self._actions[thread] = [*self._actions.get(int(status[b"PPid"]), [_DEFAULT, 0])]

    def on_exec(self, thread: int) -> None:
        self._actions[thread] = [_IGNORED, 0]
        if not int(ptrace.stat_of(thread)[_IGNORED_FIELD]) & _BIT:
            self._set(thread, _STAND_IN)

    def on_sigaction(self, thread: int) -> None:
        self._stops.run_to_syscall(thread)
        if (registers := x86.registers_of(thread)).rax:
            return
        new, old = registers.rsi, registers.rdx
        if old and ptrace.read_word(thread, old) == _STAND_IN:
            ptrace.write_word(thread, old, _DEFAULT)
        if new and self._read(thread) == _DEFAULT:
            self._set(thread, _STAND_IN)

    def restore(self, thread: int, stat: list[bytes]) -> None:
        """Undo what a `cpuid` has done to the signal."""
        handler, _ = self._actions[thread]
        is_intact = (int(stat[_IGNORED_FIELD]) | int(stat[_CAUGHT_FIELD])) & _BIT
        if handler != _DEFAULT and not is_intact:
            self._set(thread, handler)
            if handler != _IGNORED:
                x86.block_signals(thread, x86.blocked_signals(thread) | _BIT)

    def pass_on(self, thread: int) -> int:
        """Prepare for a SIGSEGV that is the program's own. Return the signal to deliver."""
        handler, flags = action = self._actions[thread]
        if handler == _STAND_IN:
            self._set(thread, _DEFAULT)
            os.kill(thread, SIGSEGV)
            return 0
        if flags & _ONLY_ONCE:
            action[0] = _DEFAULT
        return SIGSEGV

    def _read(self, thread: int) -> int:
        """Return the present handler. Its whole struct sigaction is left below the red zone."""
        place = x86.registers_of(thread).rsp - _BELOW_RED_ZONE
        x86.call(self._stops, thread, x86.SIGACTION, SIGSEGV, 0, place, ptrace.WORD)
        self._actions[thread][:] = (ptrace.read_word(thread, place + at) for at in (0, ptrace.WORD))
        return self._actions[thread][0]

    def _set(self, thread: int, handler: int) -> None:
        """Change the handler, and keep its flags and its mask."""
        self._read(thread)
        place = x86.registers_of(thread).rsp - _BELOW_RED_ZONE
        ptrace.write_word(thread, place, handler)
        x86.call(self._stops, thread, x86.SIGACTION, SIGSEGV, place, 0, ptrace.WORD)
        self._actions[thread][0] = handler
