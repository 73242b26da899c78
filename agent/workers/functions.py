"""The worker for `kind = "python"`: each bench_* function sets up, and returns what to time."""

from __future__ import annotations

import sys
from collections.abc import Coroutine
from importlib import util
from pathlib import Path
from types import ModuleType

from .calls import Calls
from .channel import Channel, Message, Refusal
from .deferred import wait_for
from .keeper import adopt_orphans
from .python_code import ImportCheck, add_to_path, leftovers, scatter_heap


class Functions:
    def __init__(self, channel: Channel, checkout: str) -> None:
        self._channel, self._imports, self._heap = channel, ImportCheck(checkout), scatter_heap()
        self._modules: dict[str, ModuleType] = {}

    def _load(self, file: str) -> ModuleType:
        if file not in self._modules:
            path = Path(file).absolute()
            add_to_path(str(path.parent))
            spec = util.spec_from_file_location(path.stem, path)
            assert spec and spec.loader
            module = sys.modules[path.stem] = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            self._imports.check()
            self._modules[file] = module
        return self._modules[file]

    def list(self, file: str) -> Message:
        functions = (name for name, value in vars(self._load(file)).items() if callable(value))
        return {"cases": [name for name in functions if name.startswith("bench_")]}

    def prepare(self, case: str) -> Message:
        file, _, function = case.rpartition("::")
        if not hasattr(module := self._load(file), function):
            raise Refusal("a fresh process defines no function of this name")
        if isinstance(call := getattr(module, function)(), Coroutine):
            call = wait_for(call)
        if not callable(call):
            raise Refusal(f"{function} returned {type(call).__name__}, not the callable to time")
        calls = Calls(call)
        self._imports.check()
        sampler, calls.result = calls.sampler(call), None  # The result may be large.
        self._channel.time(sampler, **calls.observations())
        return leftovers()


def main(channel: Channel, checkout: str) -> None:
    adopt_orphans()
    channel.serve(Functions(channel, checkout))
