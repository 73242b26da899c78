"""The worker for `kind = "pytest"`. It stands in for pytest-benchmark's `benchmark` fixture."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

import pytest

from .channel import Channel, Message, Refusal
from .keeper import adopt_orphans
from .python_code import OwnCode, leftovers, looping, scatter_heap


class Benchmark:
    enabled, disabled, stats, group = True, False, None, None

    def __init__(self, channel: Channel, own: OwnCode) -> None:
        self._channel, self._own = channel, own
        self.extra_info: dict[str, Any] = {}
        self.used = False

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self.pedantic(target, args, kwargs)

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        **_counts: int,
    ) -> Any:
        def once() -> tuple[Any, float]:
            positional, named = (setup and setup()) or (args, kwargs or {})
            start = time.perf_counter()
            result = target(*positional, **named)
            seconds = time.perf_counter() - start
            if teardown:
                teardown(*positional, **named)
            return result, seconds

        if self.used:
            raise Refusal("the benchmark fixture can be used only once in a test")
        result, self.used = once()[0], True
        self._own.check()
        if setup or teardown:
            self._channel.time(lambda _: once()[1], singly=True)
        else:
            self._channel.time(looping(partial(target, *args, **kwargs or {})))
        return result


class Tests:
    """A pytest plugin, which serves requests in place of pytest's own loop over the tests."""

    def __init__(self, channel: Channel, checkout: str) -> None:
        self._channel, self._own, self._heap = channel, OwnCode(checkout), scatter_heap()
        self._items: dict[str, Any] = {}
        self._troubles: dict[str, str] = {}
        self._reports: list[Any] = []
        self._fixture = Benchmark(channel, self._own)

    def pytest_addhooks(self, pluginmanager: Any) -> None:
        with suppress(ImportError):  # A conftest.py may implement its hooks.
            pluginmanager.add_hookspecs(import_module("pytest_benchmark.hookspec"))

    def pytest_configure(self, config: Any) -> None:
        config.addinivalue_line("markers", "benchmark: pytest-benchmark's settings")

    @pytest.fixture
    def benchmark(self) -> Benchmark:
        return self._fixture

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._troubles[report.nodeid] = _last_line(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        timed = (it for it in session.items if "benchmark" in getattr(it, "fixturenames", ()))
        self._items = {item.nodeid: item for item in timed}
        self._channel.serve(self)

    def list(self) -> Message:
        self._own.check()
        return {"cases": [*self._items], "troubles": self._troubles}

    def prepare(self, case: str) -> Message:
        item, self._reports = self._items[case], []
        self._fixture = Benchmark(self._channel, self._own)
        # With the session as what comes next, only its own fixtures outlast the test.
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=item.session)
        for report in self._reports:
            if report.skipped:
                raise Refusal(getattr(report, "wasxfail", None) or _last_line(report), "skipped")
            if report.failed:
                print(report.longreprtext)
                wrong = self._fixture.used and "assert" in _last_line(report).lower()
                raise Refusal(_last_line(report), "wrong" if wrong else "failed")
        if not self._fixture.used:
            raise Refusal("it does not call its benchmark fixture", "skipped")
        return leftovers()


def _last_line(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[-1])
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message.splitlines()[0] if crash else report.longreprtext.splitlines()[-1])


def main(channel: Channel, checkout: str, *arguments: str) -> None:
    # A project's addopts often turn on coverage, or pytest-benchmark's own options.
    settings = ["-p", "no:benchmark", "-p", "no:cacheprovider", "-o", "addopts=", "-q", "-s"]
    adopt_orphans()
    plugin = Tests(channel, checkout)
    raise SystemExit(pytest.main([*settings, "--rootdir=.", *arguments], plugins=[plugin]))
