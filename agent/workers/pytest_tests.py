"""The worker for `kind = "pytest"`: a plugin that runs one benchmark test at a time, on request."""

from __future__ import annotations

import inspect
import math
import re
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from importlib import import_module
from importlib.util import find_spec
from numbers import Real
from typing import Any
from unittest import TestCase

import pytest

from . import case_watch, pytest_options
from .benchmark_fixture import Benchmark
from .case_watch import CaseWatch
from .channel import Channel, Message, Refusal
from .keeper import TAIL_BYTES
from .layout import scatter_heap
from .places import Place, in_tree, places_of
from .python_code import ImportCheck

_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # As in the repr of most objects.
_MOST_BITS, _MOST_ITEMS, _MOST_DEPTH = 1024, 32, 4
_DESELECTED = "it is deselected by a conftest.py or a plugin"
_FILTERED = "it is deselected by the suite's args"
_ONLY_MARKED = "its mark has pytest-benchmark's settings, but it does not take the fixture"


class IgnoredPaths:
    """This plugin notes each file and folder that pytest ignores. It needs pytest 7."""

    def __init__(self) -> None:
        self.paths: list[str] = []

    @pytest.hookimpl(hookwrapper=True)
    def pytest_ignore_collect(self, collection_path: Any) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.get_result() and collection_path.name != "__pycache__":
            self.paths.append(in_tree(collection_path))


class Tests:
    """This plugin serves requests in place of pytest's own loop over the tests."""

    def __init__(self, channel: Channel, checkout: str, ignored: IgnoredPaths) -> None:
        self._channel, self._imports, self._heap = channel, ImportCheck(checkout), scatter_heap()
        self._ignored = ignored
        self._items: dict[str, Any] = {}
        self._collected: list[Any] = []  # All tests, before any is deselected.
        self._uncollected: list[Message] = []
        self._reports: list[Any] = []
        self._raised: dict[str, Any] = {}  # By the phase of the last test.
        self._fixture: Benchmark | None = None

    def pytest_addhooks(self, pluginmanager: Any) -> None:
        with suppress(ImportError):  # A conftest.py may implement its hooks.
            pluginmanager.add_hookspecs(import_module("pytest_benchmark.hookspec"))

    def pytest_configure(self, config: Any) -> None:
        self._config = config
        config.addinivalue_line("markers", "benchmark: a benchmark, or its settings")
        config.addinivalue_line("markers", "codspeed_benchmark: a test that is timed whole")

    @pytest.fixture
    def benchmark(self, request: Any) -> Any:
        codspeed = pytest_options.is_for_codspeed(request.node)
        fixture = self._new_fixture(request.node, codspeed=codspeed)
        with fixture.cleanup:
            yield fixture

    @pytest.fixture
    def benchmark_weave(self, benchmark: Benchmark) -> Any:
        return benchmark.weave

    @pytest.fixture
    def codspeed_benchmark(self, benchmark: Benchmark) -> Benchmark:
        return benchmark

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool | None:
        """Time the whole of a marked test, without its fixtures."""
        if _takes_benchmark(pyfuncitem):
            return None
        arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
        self._time_whole(pyfuncitem, partial(pyfuncitem.obj, **arguments))
        return True

    def _time_whole(self, item: Any, call: Callable[[], Any]) -> None:
        fixture = self._new_fixture(item, codspeed=True)
        with fixture.cleanup:
            fixture(call)

    def _new_fixture(self, item: Any, *, codspeed: bool) -> Benchmark:
        channel, imports = self._channel, self._imports
        self._fixture = Benchmark(channel, imports, self._watch, item, codspeed=codspeed)
        return self._fixture

    def pytest_itemcollected(self, item: Any) -> None:
        self._collected.append(item)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self._uncollected.append(
                {
                    "file": report.nodeid,
                    "status": "failed" if report.failed else "skipped",
                    "reason": _last_line(report),
                    "output": report.longreprtext[-TAIL_BYTES:] if report.failed else "",
                }
            )

    def pytest_runtest_makereport(self, call: Any) -> None:
        self._raised[call.when] = call.excinfo

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        counts: Counter[str] = Counter()
        for item in session.items:
            name = _name(item)
            if _takes_benchmark(item) or _is_marked(item):
                if isinstance(getattr(item, "instance", None), TestCase):  # It has its own runner.
                    item.runtest = partial(self._time_whole, item, item.runtest)
                counts[name] += 1
                self._items[f"{name}#{counts[name]}" if counts[name] > 1 else name] = item
        self._channel.serve(self)

    def list(self) -> Message:
        self._imports.check()
        cases = [
            [_name(item), address, _label(item), _places(item)]
            for address, item in self._items.items()
        ]
        timed, chosen, not_timed = set(self._items.values()), self._chosen_by_options(), {}
        for item in (item for item in self._collected if item not in timed):
            if _takes_benchmark(item) or _is_marked(item):
                not_timed[_name(item)] = _DESELECTED if item in chosen else _FILTERED
            elif item.get_closest_marker("benchmark"):
                not_timed[_name(item)] = _ONLY_MARKED
        return {
            "cases": cases,
            "not_timed": list(not_timed.items()),
            "filtered": [_name(item) for item in self._collected if item not in chosen],
            "uncollected": self._uncollected,
            "collected": sorted({place for item in self._collected for place in _places(item)}),
            "ignored": self._ignored.paths,
        }

    def _chosen_by_options(self) -> set[Any]:
        """Return the tests that -k, -m and --deselect leave, whatever a conftest.py then does."""
        items = [*self._collected]
        for name in ("main", "mark"):
            plugin = self._config.pluginmanager.get_plugin(name)
            plugin.pytest_collection_modifyitems(items=items, config=self._config)
        return {*items, *self._items.values()}

    def load(self, case: str) -> None:
        """pytest has imported every test as it started."""

    def prepare(self, case: str) -> Message:
        if case not in self._items:
            raise Refusal(
                "a fresh process collects no test with this id. If its parameters' ids differ "
                "from one process to the next, give them fixed ones with `ids=`"
            )
        item, self._reports, self._fixture = self._items[case], [], None
        self._watch = CaseWatch(self._channel)
        # With the session as what comes next, only its own fixtures outlast the test.
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.session)
        self._raise_unless_timed(item)
        return {**self._watch.finish(), "counters": self._counters()}

    def _counters(self) -> dict[str, float]:
        """Return the numbers in the test's `extra_info`."""
        noted = self._fixture.extra_info.items() if self._fixture else ()
        numbers = ((name, value) for name, value in noted if isinstance(value, Real))
        return {str(name): float(value) for name, value in numbers if math.isfinite(value)}

    def _raise_unless_timed(self, item: Any) -> None:
        used = bool(self._fixture and self._fixture.used)
        for report in self._reports:
            raised = self._raised.get(report.when)
            if report.skipped:
                reason = getattr(report, "wasxfail", None) or _last_line(report)
                # Before 8.4, pytest skips an async test for which it has no plugin.
                lacks_plugin = report.when == "call" and _was_never_awaited(item, raised)
                raise Refusal(reason, "failed" if lacks_plugin else "skipped")
            if report.failed:
                print(report.longreprtext)
                error = raised and raised.value
                reason = str(error) if isinstance(error, Refusal) else _last_line(report)
                is_wrong = used and isinstance(error, AssertionError)
                raise Refusal(reason, "wrong" if is_wrong else "failed")
        if not self._fixture:
            raise Refusal("its `benchmark` is another fixture than pytest-benchmark's")
        if not used:
            raise Refusal("it does not call its benchmark fixture", "skipped")


def _takes_benchmark(item: Any) -> bool:
    """Return whether a test names the fixture as an argument, or in `request.getfixturevalue`."""
    if "benchmark" in getattr(getattr(item, "callspec", None), "params", ()):
        return False  # It is a parameter of that name.
    if {"benchmark", "codspeed_benchmark"} & set(getattr(item, "fixturenames", ())):
        return True
    code = getattr(getattr(item, "function", None), "__code__", None)
    return bool(code and "getfixturevalue" in code.co_names and "benchmark" in code.co_consts)


def _is_marked(item: Any) -> bool:
    """Return whether a test has pytest-codspeed's mark, not just pytest-benchmark's settings."""
    mark = item.get_closest_marker("benchmark")
    is_codspeed_mark = mark and (not (mark.args or mark.kwargs) or find_spec("pytest_codspeed"))
    return bool(is_codspeed_mark or item.get_closest_marker("codspeed_benchmark"))


def _name(item: Any) -> str:
    return _MEMORY_ADDRESS.sub("", item.nodeid)


def _label(item: Any) -> str:
    """Return a hash of a test's parameters. Their id counts only if a value is not plain."""
    if not hasattr(item, "callspec"):
        return ""
    given = item.callspec.params
    plain = sorted((name, value) for name, value in given.items() if _is_plain(value))
    others = _MEMORY_ADDRESS.sub("", item.callspec.id) if len(plain) < len(given) else ""
    return sha256(ascii((plain, others)).encode()).hexdigest()


def _is_plain(value: Any, depth: int = 0) -> bool:
    """Return whether a value is small, and prints alike in every process."""
    if type(value) in (list, tuple, dict):
        inner = value.items() if isinstance(value, dict) else value
        is_small = len(value) <= _MOST_ITEMS and depth < _MOST_DEPTH
        return is_small and all(_is_plain(part, depth + 1) for part in inner)
    if type(value) is int:
        return value.bit_length() < _MOST_BITS
    return type(value) in (float, bool, str, bytes, type(None))


def _places(item: Any) -> list[Place]:
    module, name = getattr(item, "module", None), getattr(item, "originalname", None) or item.name
    return places_of(module, getattr(item, "cls", None), name) if module else []


def _was_never_awaited(item: Any, raised: Any) -> bool:
    """Return whether an async test was skipped by pytest, and not by its own code."""
    function = getattr(item, "obj", None)
    if not (raised and inspect.iscoroutinefunction(function)):
        return False
    return all(entry.name != item.originalname for entry in raised.traceback)


def _last_line(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[-1])
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message.splitlines()[0] if crash else report.longreprtext.splitlines()[-1])


def main(channel: Channel, checkout: str, *arguments: str) -> None:
    # A project's addopts often turn on coverage, or run the tests in other processes.
    settings = ["-o", "addopts=", "-p", pytest_options.__name__, "-pno:cacheprovider", "-q", "-s"]
    case_watch.install()
    ignored = IgnoredPaths()
    plugins: list[object] = [Tests(channel, checkout, ignored), *pytest_options.placeholders()]
    if hasattr(pytest, "version_tuple"):  # It came with pytest 7.
        plugins.append(ignored)
    raise SystemExit(pytest.main([*settings, "--rootdir=.", *arguments], plugins=plugins))
