"""The worker for `kind = "asv"`. asv's own runner finds the benchmarks and sets them up."""

from __future__ import annotations

import inspect
import math
import os
import pickle
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module, util
from itertools import product
from pathlib import Path
from typing import Any

from . import case_watch
from .calls import Calls
from .case_watch import CaseWatch
from .channel import Channel, Message, Refusal, failure
from .layout import scatter_heap
from .places import in_tree, places_of
from .python_code import ImportCheck
from .timing import Timing

_CACHE = "cache.pickle"


class Benchmarks:
    def __init__(self, channel: Channel, checkout: str, folder: str) -> None:
        self._channel, self._imports = channel, ImportCheck(checkout)
        self._root, self._heap = Path(folder).absolute(), list[bytes]()
        self._discovery = import_module("asv_runner.discovery")
        self._discovery.update_sys_path(str(self._root))
        # asv would read and tokenise each benchmark's source, for a version that is not used here.
        vars(import_module("asv_runner.benchmarks._base"))["get_source_code"] = lambda _: ""

    def list(self) -> Message:
        cases, modules = [], []
        for name, found in self._by_module(self._root.name):
            file = in_tree(self._root.parent.joinpath(*name.split(".")))
            broken = isinstance(found, dict)
            modules.append({"name": name, "path": file, "failure": broken and found["reason"]})
            cases += [] if broken else [_described(name, *member) for member in found]
        self._imports.check()
        return {"cases": cases, "modules": modules}

    def _by_module(self, name: str) -> Iterator[tuple[str, Any]]:
        """Yield each module's benchmarks, or its failure, which leaves the others to be found."""
        try:
            module = import_module(name)
            found = list(self._in_module(module))
        except BaseException as error:
            yield name, failure(error)
            return
        yield name, found
        for inner in pkgutil.iter_modules(getattr(module, "__path__", ()), f"{name}."):
            yield from self._by_module(inner.name)

    def _in_module(self, module: Any) -> Iterator[tuple[str, str, Any]]:
        """Yield each benchmark's class, attribute and self, which is None if it is skipped."""
        for name, value in list(vars(module).items()):
            if name.startswith("_") or inspect.isabstract(value):
                continue
            members = inspect.getmembers(value) if inspect.isclass(value) else [(name, value)]
            owner = name if inspect.isclass(value) else ""
            for attribute, function in members:
                if inspect.isfunction(function) or (owner and inspect.ismethod(function)):
                    found = self._benchmark(module, owner, attribute)
                    if found or getattr(function, "skip_benchmark", False):
                        yield owner, attribute, found

    def _benchmark(self, module: Any, owner: str, attribute: str) -> Any:
        holder = getattr(module, owner) if owner else None
        function = getattr(holder or module, attribute)
        return self._discovery._get_benchmark(attribute, module, holder, function)

    def load(self, case: str) -> None:
        import_module(case.partition(" ")[0])

    def _find(self, case: str) -> Any:
        module, owner, attribute, label = case.split(" ", 3)
        benchmark = self._benchmark(import_module(module), owner, attribute)
        if not benchmark or label not in (labels := _labels(benchmark)):
            raise Refusal("a fresh process has no benchmark of this name, with these parameters")
        benchmark.set_param_idx(labels.index(label))
        return benchmark

    def fill_cache(self, case: str, folder: str) -> None:
        """Run `setup_cache` in the folder in which its benchmarks will run."""
        benchmark = self._find(case)
        os.chdir(folder)
        try:
            content = benchmark.do_setup_cache()
        except NotImplementedError as error:
            raise Refusal(f"its setup_cache skips it: {error}", "skipped") from None
        Path(_CACHE).write_bytes(pickle.dumps(content))

    def prepare(self, case: str, folder: str, as_call: bool) -> Message:
        """Set a benchmark up, and sample what it reports; or, `as_call`, its calls."""
        if not self._heap and " peakmem_" not in case:  # There, the padding would be noise.
            self._heap = scatter_heap()
        benchmark = self._find(case)
        os.chdir(folder)
        self._watch = CaseWatch(self._channel)
        if benchmark.setup_cache_key:
            benchmark.set_cache(pickle.loads(Path(_CACHE).read_bytes()))
        try:
            if benchmark.do_setup():
                raise Refusal("its setup skips it, or these parameters", "skipped")
            self._sample(benchmark, as_call=as_call)
        except import_module("asv_runner.benchmarks.mark").SkipNotImplemented as error:
            raise Refusal(f"it skips itself: {error}", "skipped") from None
        benchmark.do_teardown()
        return self._watch.finish()

    def _sample(self, benchmark: Any, *, as_call: bool) -> None:
        arguments, kind = benchmark._build_params(), _kind(benchmark)
        if kind == "timeraw":
            timer, number = benchmark._get_timer(*arguments), max(1, benchmark.number)
            if as_call:
                self._time_calls(benchmark, partial(timer.timeit, 1))
            else:
                self._report(lambda: timer.timeit(number) / number)
        elif kind == "time" or as_call:
            self._time_calls(benchmark, partial(benchmark.func, *arguments))
        else:
            value = benchmark.do_run()
            if value is None or math.isnan(value):
                raise Refusal(f"it returns {value}", "failed" if value is None else "skipped")
            self._report(lambda: float(value))

    def _report(self, value: Callable[[], float]) -> None:
        self._imports.check()
        facts: Message = {"only_once": False, "warning": None, **self._watch.while_set_up()}
        self._channel.time(lambda _: value(), singly=True, **facts)

    def _time_calls(self, benchmark: Any, call: Callable[[], Any]) -> None:
        """Time as asv does: without garbage collection, and with `setup` before every call."""
        warm_up = getattr(benchmark, "warmup_time", 0)
        if warm_up < 0:  # Left to asv. On CPython, finding the calls of a sample is warm-up enough.
            warm_up = 0 if sys.implementation.name == "cpython" else math.inf
        timing = Timing(
            clock=getattr(benchmark, "timer", time.perf_counter),
            collects_garbage=False,
            warm_up_calls=math.inf,
            warm_up_seconds=warm_up,
        )
        calls, singly = Calls(call, timing, watch=self._watch), bool(benchmark._setups)
        self._imports.check()
        sampler, calls.result = calls.sampler(call), None

        def sample(loops: int) -> float:
            if singly:
                benchmark.do_teardown()
                benchmark.do_setup()
            return sampler(loops)

        self._channel.time(sample, singly=singly, **calls.observations())


def _kind(benchmark: Any) -> str:
    """Return "time", "timeraw", "mem", "peakmem" or "track"."""
    return str(type(benchmark).__name__).removesuffix("Benchmark").lower()


def _labels(benchmark: Any) -> list[str]:
    """Return how each combination of parameters ends a name, as in "(10, 'a')"."""
    return [f"({', '.join(chosen)})" if chosen else "" for chosen in product(*benchmark.params)]


def _described(module: str, owner: str, attribute: str, benchmark: Any) -> Message:
    loaded = import_module(module)
    holder = getattr(loaded, owner) if owner else None
    places = places_of(loaded, holder, attribute)
    where = {"module": module, "owner": owner, "attribute": attribute, "places": places}
    if not benchmark:
        return {**where, "name": ".".join(filter(None, [*module.split(".")[1:], owner, attribute]))}
    return {
        **where,
        "name": benchmark.name,
        "labels": _labels(benchmark),
        "kind": _kind(benchmark),
        "unit": str(benchmark.unit),
        "identity": id(holder or benchmark.func),  # It is the same for an alias.
        "timeout": benchmark.timeout or 0,
        "cache": _cache_key(benchmark, f"{module} {owner}", attribute),
        "cache_timeout": benchmark.setup_cache_timeout or 0,
    }


def _cache_key(benchmark: Any, holder: str, attribute: str) -> str | None:
    """Return what is the same for the benchmarks that can share the result of a `setup_cache`.

    asv goes by the function's line alone, and so gives one class the cache of another.
    """
    if not benchmark.setup_cache_key:
        return None
    function, line = benchmark._setup_cache, in_tree(benchmark.setup_cache_key)
    if inspect.ismethod(function):
        return f"{line} {holder}"
    made_by_a_function = "<locals>" in getattr(function, "__qualname__", "")
    return f"{line} {holder} {attribute}" if made_by_a_function else line


def _import_from(folder: str) -> None:
    """Import benchfleet's own copy of a package, without putting its neighbours on the path."""
    spec = util.spec_from_file_location(Path(folder).name, f"{folder}/__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def main(channel: Channel, checkout: str, folder: str, *packages: str) -> None:
    case_watch.install()
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    os.environ.setdefault("ASV_ENV_DIR", sys.prefix)
    os.environ.setdefault("ASV_ENV_NAME", f"{os.environ['ASV_ENV_TYPE']}-py{version}")
    for package in packages:
        _import_from(package)
    channel.serve(Benchmarks(channel, checkout, folder))
