"""Times calls of a Python function, up to the end of the work that each one starts.

A call may return a coroutine, an iterator, a future or a thread before its work is done. The first
call shows which, and every timed call then awaits, consumes or waits for its result.
"""

from __future__ import annotations

import builtins
import gc
import io
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice, repeat
from typing import Any

from .channel import Message, Refusal, Sampler

_MAX_ITEMS = 10_000_000  # An iterator with more is taken for endless.
_IDLE_SECONDS = 0.003  # How long other threads are watched after a call has returned.


class Calls:
    """The calls of one case in one process. Creating it makes the first call."""

    def __init__(self, call: Callable[[], Any], *, only_once: bool = False) -> None:
        self._finish: Callable[[Any], Any] | None = None
        self._warning: str | None = None
        if only_once:
            gc.collect()  # Otherwise set-up's garbage decides whether a collection falls in it.
        with _one_off_costs(keep=only_once) as excluded:
            start = time.perf_counter()
            self.result = call()
            self._finish_first(self.result)
            self.first_seconds = time.perf_counter() - start - sum(excluded)
        self._warning = self._warning or _busy_threads()

    @property
    def used_up(self) -> bool:
        """Whether the first call's result has been awaited or consumed."""
        return self._finish in (wait_for, _consume)

    def _finish_first(self, result: Any) -> None:
        if isinstance(result, (Awaitable, AsyncIterator)):
            self._finish = wait_for
        elif isinstance(result, Iterator) and not isinstance(result, io.IOBase):
            self._finish = _consume
            _consume(islice(result, _MAX_ITEMS))
            if next(result, self) is not self:
                self._finish = None
                self._warning = "it returns an iterator that seems endless, so no item is timed"
            return
        elif _is_a(result, "concurrent.futures", "Future"):
            self._finish = type(result).result
        elif _is_a(result, "threading", "Thread") and result.ident and not result.daemon:
            self._finish = type(result).join
        if self._finish:
            self._finish(result)

    def observations(self) -> Message:
        """Return what the runner should know beside the samples."""
        return {"first_call": self.first_seconds, "warning": self._warning}

    def time_one(self, call: Callable[[], Any]) -> float:
        """Return the seconds that one call takes."""
        return self.sampler(call)(1)

    def sampler(self, call: Callable[[], Any]) -> Sampler:
        """Return a function that times a number of calls."""
        if self._finish is wait_for:
            return lambda repeats: float(wait_for(_time_awaiting(call, repeats)))
        finish = self._finish
        whole: Callable[[], Any] = (lambda: finish(call())) if finish else call

        def sample(repeats: int) -> float:
            calls, start = repeat(None, repeats), time.perf_counter()
            for _ in calls:
                whole()
            return time.perf_counter() - start

        return sample


def wait_for(pending: Any) -> Any:
    """Await something, or consume an asynchronous iterator, on this process's event loop."""
    loop = _event_loop()
    if sys.modules["asyncio"]._get_running_loop():
        raise Refusal(
            "it returns something to await, while an event loop is running already: "
            "call the benchmark from a test that is not async"
        )
    return loop.run_until_complete(_finished(pending))


@cache
def _event_loop() -> Any:
    import asyncio  # It is slow to load, and most cases do not need it.

    return asyncio.new_event_loop()


async def _finished(pending: Any) -> Any:
    if isinstance(pending, Awaitable):
        return await pending
    async for _ in pending:
        pass
    return None


async def _time_awaiting(call: Callable[[], Any], repeats: int) -> float:
    calls, start = repeat(None, repeats), time.perf_counter()
    for _ in calls:
        await _finished(call())
    return time.perf_counter() - start


def _consume(items: Iterator[Any]) -> None:
    deque(items, maxlen=0)


def _is_a(value: object, module: str, name: str) -> bool:
    """Check a value's class without importing a module that the case has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


@contextmanager
def _one_off_costs(*, keep: bool) -> Iterator[list[float]]:
    """Hold off garbage collection, and yield a list that gathers the seconds of each import.

    A harmless change can move either into the first call.
    """
    seconds: list[float] = []
    plain_import, collecting = builtins.__import__, gc.isenabled()

    def timed_import(*arguments: Any, **options: Any) -> Any:
        start, outer = time.perf_counter(), len(seconds)
        try:
            return plain_import(*arguments, **options)
        finally:
            seconds[outer:] = [time.perf_counter() - start]  # It includes the nested imports.

    if not keep:
        builtins.__import__ = timed_import
        gc.disable()
    try:
        yield seconds
    finally:
        if builtins.__import__ is timed_import:
            builtins.__import__ = plain_import
        if collecting:
            gc.enable()


def _busy_threads() -> str | None:
    """Return a warning if another Python thread works on after the call has returned."""
    if "threading" not in sys.modules or sys.modules["threading"].active_count() == 1:
        return None
    start = time.process_time()
    time.sleep(_IDLE_SECONDS)
    if time.process_time() - start < _IDLE_SECONDS / 10:
        return None
    return "another thread works on after the call returns, and that work is not timed"
