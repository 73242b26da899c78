"""What the workers for a project's Python share. They start in the revision's own tree."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from itertools import repeat
from pathlib import Path

from .channel import Message, Refusal, Sampler

_NOT_OWN = ("third", "vendor", "extern", "test", "doc", "example", "bench", "tool", "script", ".")


def scatter_heap() -> list[bytes]:
    """Keep the result. Where objects fall then differs by process, and not by revision."""
    counts = os.urandom(64)
    return [bytes(size * 16) for size, count in enumerate(counts) for _ in range(count)]


def leftovers() -> Message:
    """Whether a case left a thread running, or started a process."""
    threads = sys.modules["threading"].active_count() if "threading" in sys.modules else 1
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return {"left_behind": threads > 1}
    return {"left_behind": True}


def looping(call: Callable[[], object]) -> Sampler:
    def sample(repeats: int) -> float:
        calls, start = repeat(None, repeats), time.perf_counter()
        for _ in calls:
            call()
        return time.perf_counter() - start

    return sample


class OwnCode:
    """Refuses a module that the revision has, but that came from an installed copy."""

    def __init__(self, checkout: str) -> None:
        self._tree, self._checkout = Path.cwd(), checkout + os.sep
        self._checked = set(sys.modules)
        places = (*self._tree.glob("*/__init__.py"), *self._tree.glob("*/*/__init__.py"))
        self._packages = {
            it.parent.name
            for it in places
            if not (it.parent.parent / "__init__.py").exists()
            and not it.relative_to(self._tree).parts[0].lower().startswith(_NOT_OWN)
        }

    def check(self) -> None:
        for name in sorted(set(sys.modules) - self._checked):
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
            if isinstance(file, str) and self._is_foreign(name, os.path.realpath(file)):
                raise Refusal(
                    f"{name} was imported from {file}, not from the revision being measured: "
                    'build it in place, or name its folder, as in env = {PYTHONPATH = "lib"}'
                )
            self._checked.add(name)

    def _is_foreign(self, name: str, file: str) -> bool:
        if file.startswith(f"{self._tree}{os.sep}"):
            return False
        installed = "-packages" + os.sep in file
        if file.startswith(self._checkout) and not installed:
            return not file.startswith(os.path.realpath(sys.base_prefix) + os.sep + "lib")
        standard = not installed and file.startswith(os.path.realpath(Path(os.__file__).parent))
        return name.partition(".")[0] in self._packages and not standard
