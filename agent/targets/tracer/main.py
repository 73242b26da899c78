"""Runs as `tracer SETTINGS COMMAND...`, and ends as the command does.

SETTINGS is JSON: `masks` hides features, and `breakpoints` and `repeats` name files for those
modules. On SIGUSR1 it lets go, so that a profiler can attach. A later `cpuid` ends the program.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any

from . import ptrace
from .breakpoints import Breakpoints
from .hiding import ByCpuid, ByHwcaps, Hiding
from .repeats import Repeats

# Tell system calls from signals; follow fork, vfork, clone, exec and seccomp; kill all at the end.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000


class Tracer:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._stops, self._hiding = ptrace.Stops(), Hiding()
        if (masks := settings.get("masks")) is not None:
            is_x86 = os.uname().machine == "x86_64"
            repeats = Repeats(settings["repeats"]) if "repeats" in settings else None
            self._hiding = ByCpuid(masks, self._stops, repeats) if is_x86 else ByHwcaps(masks)
        files = settings.get("breakpoints")
        self._breakpoints = Breakpoints(*files) if files else None
        self._resume = ptrace.TO_SYSCALL if files else ptrace.CONTINUE
        self._threads: set[int] = set()

    def run(self, command: list[str]) -> int:
        """Return the command's exit code, or minus its signal."""
        self._threads.add(program := self._start(command))
        signal.signal(signal.SIGUSR1, self._let_go)
        while True:
            thread, status = self._stops.next()
            if os.WIFSTOPPED(status):
                with suppress(ProcessLookupError):
                    self._on_stop(thread, ptrace.event_of(status), ptrace.signal_of(status))
            elif thread == program:
                return os.waitstatus_to_exitcode(status)
            else:
                self._threads.discard(thread)

    def _start(self, command: list[str]) -> int:
        is_traced, say_traced = os.pipe()
        if not (program := os.fork()):
            os.close(say_traced)
            try:
                if os.read(is_traced, 1):
                    self._hiding.prepare()
                    os.execvp(command[0], command)
            except OSError as error:
                print(f"cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
            os._exit(1)
        try:
            ptrace.request(ptrace.SEIZE, program, 0, _OPTIONS)
        except OSError as error:
            raise SystemExit(f"ptrace is not allowed here: {error.strerror}") from None
        os.write(say_traced, b"\n")
        return program

    def _on_stop(self, thread: int, event: int, stop_signal: int) -> None:
        to_deliver = 0
        if thread not in self._threads:
            self._threads.add(thread)
            self._hiding.on_new_thread(thread)
        if event == ptrace.STOP_EVENT:
            if stop_signal != signal.SIGTRAP and self._resume != ptrace.DETACH:
                ptrace.request(ptrace.LISTEN, thread)  # It stays stopped, until SIGCONT.
                return
        elif event == ptrace.EXEC_EVENT:
            self._hiding.on_exec(thread)
            if self._breakpoints:
                self._breakpoints.plant(thread)
        elif event == ptrace.SECCOMP_EVENT:
            self._hiding.on_filtered_call(thread)
        elif self._breakpoints and stop_signal == ptrace.AT_SYSCALL:
            self._breakpoints.on_syscall(thread)
        elif not event:
            to_deliver = self._hiding.on_signal(thread, stop_signal)
            if self._breakpoints:
                to_deliver = self._breakpoints.on_signal(thread, to_deliver)
        ptrace.request(self._resume, thread, 0, to_deliver)

    def _let_go(self, *_: object) -> None:
        self._resume = ptrace.DETACH
        for thread in self._threads:
            with suppress(ProcessLookupError):
                ptrace.request(ptrace.INTERRUPT, thread)


def main() -> None:
    settings, *command = sys.argv[1:]
    if (code := Tracer(json.loads(settings)).run(command)) < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)
