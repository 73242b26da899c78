"""Records which Python files a worker imports, and which of their functions it runs."""

from __future__ import annotations

import inspect
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from .channel import Message

_STARTS_A_PROCESS = ("subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system")
_SPAWN = "multiprocessing.popen_spawn_posix"  # It starts processes in a way that raises no event.
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")

_ran: set[tuple[str, int]] = set()  # Each function's file and first line.
_executed: set[str] = set()  # As modules, which need not be in `sys.modules`.
_opened: set[str] = set()
_processes: list[str] = []


def start() -> None:
    sys.addaudithook(_note_event)
    sys.settrace(_note_call)
    threading.settrace(_note_call)


def _note_call(frame: FrameType, event: str, argument: object) -> None:
    """Note a function. The body of a module or of a class is no function."""
    code = frame.f_code
    if code.co_flags & inspect.CO_NEWLOCALS and code.co_name not in _COMPREHENSIONS:
        _ran.add((code.co_filename, code.co_firstlineno))
    else:
        _executed.add(code.co_filename)


def _note_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _STARTS_A_PROCESS:
        _processes.append(event)
    elif event == "open" and isinstance(arguments[0], (str, os.PathLike)):
        caller = sys._getframe(1).f_code.co_filename
        if "importlib" not in caller:
            _opened.add(os.path.realpath(arguments[0]))


def of_case(run: Callable[[], None]) -> Message:
    """Run a case, and return what has been used so far."""
    _processes.clear()  # Those of imports are over, or else the runner sees them.
    run()
    return used()


def used() -> Message:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    imported = [*_executed, *(file for file in files if isinstance(file, str))]
    compiles = "numba" in sys.modules  # It compiles a function without running it.
    functions = list(_ran)
    ran = imported if compiles else list({file for file, _ in functions})
    unsure = bool(_processes) or _SPAWN in sys.modules or sys.gettrace() is not _note_call
    found = {"imported": imported, "ran": ran, "opened": list(_opened), "functions": functions}
    return {**found, "unsure": unsure, "compiles": compiles}
