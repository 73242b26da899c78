"""The worker for `kind = "python"`: each bench_* function sets up, and returns what to time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine
from functools import partial
from importlib import util
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any

from . import case_watch
from .calls import Calls
from .case_watch import CaseWatch
from .channel import Channel, Message, Refusal
from .deferred import wait_for
from .layout import scatter_heap
from .places import places_of
from .python_code import ImportCheck, add_to_path


class Functions:
    def __init__(self, channel: Channel, checkout: str) -> None:
        self._channel, self._imports, self._heap = channel, ImportCheck(checkout), scatter_heap()
        self._modules: dict[str, ModuleType] = {}
        self._tree = Path.cwd()
        self._added: set[str] = set()  # The suite's folders that it has put on the import path.

    def _load(self, file: str) -> ModuleType:
        path = self._tree / file
        self._enter(path.parent)
        if file not in self._modules:
            spec = util.spec_from_file_location(path.stem, path)
            assert spec and spec.loader
            module = sys.modules[path.stem] = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            self._imports.check()
            self._modules[file] = module
        sys.modules[path.stem] = self._modules[file]
        return self._modules[file]

    def _enter(self, folder: Path) -> None:
        """Let a file import its neighbours, even if another folder has some of the same names."""
        if str(folder) in self._added:
            sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            self._added.add(str(folder))
            add_to_path(str(folder))
        for name in {path.stem for path in folder.iterdir()} & sys.modules.keys():
            home = Path(getattr(sys.modules.get(name), "__file__", None) or "")
            home = home.parent.parent if home.name == "__init__.py" else home.parent
            if home != folder and str(home) in self._added:
                for loaded in [
                    loaded for loaded in sys.modules if loaded.partition(".")[0] == name
                ]:
                    del sys.modules[loaded]

    def list(self, file: str) -> Message:
        module = self._load(file)
        functions = [
            [name, list(_settings(function)), places_of(module, None, name)]
            for name, function in vars(module).items()
            if name.startswith("bench_") and callable(function)
        ]
        return {"functions": functions}

    def load(self, case: str) -> None:
        self._load(case.partition("::bench_")[0])

    def prepare(self, case: str) -> Message:
        file, _, rest = case.partition("::bench_")
        name, slash, label = f"bench_{rest}".partition("/")
        function = getattr(self._load(file), name, None)
        if not function or slash + label not in (settings := _settings(function)):
            raise Refusal("a fresh process defines no function of this name, with these parameters")
        watch, set_up = CaseWatch(self._channel), partial(function, **settings[slash + label])
        if isinstance(returned := set_up(), Coroutine):
            # An `async def` that returns nothing is itself the work.
            returned = set_up if (returned := wait_for(returned)) is None else returned
        if isinstance(returned, tuple) and len(returned) == 2 and all(map(callable, returned)):
            self._time_with_fresh_input(*returned, watch)
        elif callable(returned):
            calls = Calls(returned, watch=watch)
            self._imports.check()
            sampler, calls.result = calls.sampler(returned), None  # The result may be large.
            self._channel.time(sampler, **calls.observations())
        else:
            raise Refusal(f"{name} returned {type(returned).__name__}, not the callable to time")
        return watch.finish()

    def _time_with_fresh_input(
        self, make: Callable[[], Any], use: Callable[[Any], Any], watch: CaseWatch
    ) -> None:
        def next_call() -> partial[Any]:
            return partial(use, wait_for(made) if isinstance(made := make(), Coroutine) else made)

        calls = Calls(next_call(), watch=watch)
        self._imports.check()
        observations = calls.observations()
        self._channel.time(lambda _: calls.sampler(next_call())(1), singly=True, **observations)


def _settings(function: Any) -> dict[str, dict[str, Any]]:
    """Return each combination of a function's `params`, by the ending that it gives the name."""
    params = getattr(function, "params", None)
    if not isinstance(params, dict):
        return {"": {}}
    labelled = [_labelled(name, values) for name, values in params.items()]
    return {
        "".join(label for label, _ in chosen): dict(zip(params, (value for _, value in chosen)))  # noqa: B905
        for chosen in product(*labelled)
    }


def _labelled(name: str, values: Any) -> list[tuple[str, Any]]:
    """Return a parameter's values with their labels. A dictionary gives the labels itself."""
    if isinstance(values, dict):
        found = [(f"/{name}={label}", value) for label, value in values.items()]
    else:
        values = [values] if isinstance(values, str) else values
        found = [(f"/{name}={getattr(value, '__name__', value)}", value) for value in values]
    if not found or len(dict(found)) < len(found) or any(" at 0x" in label for label, _ in found):
        raise Refusal(f'the values of "{name}" need names: give them as a dictionary, by name')
    return found


def main(channel: Channel, checkout: str) -> None:
    case_watch.install()
    channel.serve(Functions(channel, checkout))
