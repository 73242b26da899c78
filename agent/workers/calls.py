"""Times calls of a Python function, up to the end of the work that each one starts.

The first call shows whether a result needs finishing, and every timed call then includes that.
A profile keeps what happens below the functions whose names start with `_timed_`.
"""

from __future__ import annotations

import builtins
import gc
import inspect
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import repeat
from typing import Any

from . import deferred, probes, scheduler
from .case_watch import CaseWatch
from .channel import Message, Sampler
from .gpus import Gpus
from .timing import PLAIN, Timing, garbage_collection

_STARTED, _WAITED_BEFORE = time.perf_counter(), scheduler.waited(os.getpid())
_IDLE_SECONDS = 0.003  # How long other threads are watched after a call has returned.
_LAZY_WARNING = "it returns something lazy or unfinished, and what that does later is not timed"


class Calls:
    """This times the calls of one case in one process. Creating it makes the first call."""

    def __init__(
        self,
        call: Callable[[], Any],
        timing: Timing = PLAIN,
        *,
        only_once: bool = False,
        keep_result: bool = False,
        watch: CaseWatch | None = None,
    ):
        """Make the first call. With `keep_result`, the items in `result` are left to the caller."""
        self._timing, self._clock, self._only_once = timing, timing.clock, only_once
        self._warning: str | None = None
        self._watch, self._waits = watch, scheduler.Waits(watch.is_alone if watch else bool)
        if watch:
            watch.end_set_up()
        if only_once:
            gc.collect()  # Otherwise set-up's garbage decides whether a collection falls in it.
        peak = probes.current.takes_first_call
        # A count leaves out the look at the result, which comes between the call and its end.
        self._counting = probes.current if only_once and not peak else probes.NOTHING
        self._gpus = Gpus()
        self._gpus.wait()  # For what set-up has queued.

        def first_call(_: int) -> float:
            self._timed_first_call(call, keep_result=keep_result)
            return self.first_seconds

        with probes.current if peak else probes.NOTHING:
            self.first_seconds: float = self._without_waits(first_call)(1)
        self.first_seconds += self._wait_for_first_call()
        waited = scheduler.waited(os.getpid()) - _WAITED_BEFORE if watch and watch.is_alone() else 0
        self._since_start = time.perf_counter() - _STARTED - waited
        self._warning = self._warning or _busy_threads()

    def _timed_first_call(self, call: Callable[[], Any], *, keep_result: bool) -> None:
        # A harmless change can move an import or a collection into the first of many calls.
        imports: AbstractContextManager[list[float]]
        imports = nullcontext([]) if self._only_once else _timed_imports(self._clock)
        collects = self._only_once and self._timing.collects_garbage
        with garbage_collection(allowed=collects), imports as excluded:
            with self._counting:
                start = self._clock()
                first = call()
                self.first_seconds = self._clock() - start
            self._finish = deferred.finisher_of(first)
            if self._finish is deferred.wait_for:
                deferred.event_loop()
            self.first_seconds -= sum(excluded)
            excluded.clear()
            self.result = self._finish_first(first, keep_result=keep_result)
            self.first_seconds -= sum(excluded)

    def _wait_for_first_call(self) -> float:
        """Return the seconds for which GPUs worked on. The call may be the first to use one."""
        start, known = self._clock(), self._gpus.names
        self._gpus.wait()
        seconds = self._clock() - start if known else 0
        self._gpus = Gpus()
        if self._gpus.names == known:
            return seconds
        self._gpus.wait()
        return self._clock() - start

    def _finish_first(self, first: Any, *, keep_result: bool) -> Any:
        """Finish the first call's result, and return one that a test can use in its place."""
        if not self._finish and deferred.holds_unfinished(first) and not self._only_once:
            self._finish = deferred.finish_items
            if keep_result:
                return first
        if not self._finish:
            self._warning = _LAZY_WARNING if deferred.is_lazy(first) else None
            return first
        consuming = self._finish is deferred.consume
        with self._counting:
            start = self._clock()
            value, ended = deferred.take_all(first) if consuming else (self._finish(first), True)
            seconds = self._clock() - start
        if ended:
            self.first_seconds += seconds
            self._warning = _LAZY_WARNING if deferred.is_lazy(value) else None
        else:
            self._finish = None
            self._warning = "it returns an iterator that seems endless, so no item is timed"
        if consuming:
            return deferred.replay(value, first)
        if isinstance(first, AsyncIterator):
            return _yielding(value)
        return _returning(value) if inspect.iscoroutine(first) and keep_result else first

    def observations(self) -> Message:
        """Return what the channel and the runner should know beside the samples."""
        return {
            "first_call": self.first_seconds,
            "until_first_call": self._since_start,
            "only_once": self._only_once,
            "warning": self._warning,
            "gpus": self._gpus.names,
            "timing": self._timing,
            **(self._watch.while_set_up() if self._watch else {}),
        }

    def sampler(self, call: Callable[[], Any]) -> Sampler:
        """Return a function that times a number of calls, with the work that they give a GPU."""
        on_host, clock = self._host_sampler(call), self._clock

        def _timed_with_gpus(loops: int) -> float:
            self._gpus.wait()
            seconds, start = on_host(loops), clock()
            self._gpus.wait()
            return seconds + clock() - start

        timed = _timed_with_gpus if self._gpus.names else self._without_waits(on_host)

        def without_collection(loops: int) -> float:
            with garbage_collection(allowed=False):
                return timed(loops)

        return timed if self._timing.collects_garbage else without_collection

    def _without_waits(self, sample: Sampler) -> Sampler:
        """Leave out the time that other programs had the CPU, unless a GPU works on meanwhile."""
        applies = self._timing.by_wall_clock and not self._gpus.names
        return partial(self._waits.left_out_of, sample) if applies else sample

    def _host_sampler(self, call: Callable[[], Any]) -> Sampler:
        finish, clock = self._finish, self._clock
        if finish is deferred.wait_for and not hasattr(self.result, "get_loop"):
            return lambda loops: float(deferred.wait_for(_timed_awaits(call, loops, clock)))
        finished_call: Callable[[], Any] = (lambda: finish(call())) if finish else call

        def _timed_calls(loops: int) -> float:
            with probes.current:
                calls, start = repeat(None, loops), clock()
                for _ in calls:
                    finished_call()
                return clock() - start

        return _timed_calls


async def _timed_awaits(
    call: Callable[[], Awaitable[Any]], loops: int, clock: Callable[[], float]
) -> float:
    with probes.current:
        calls, start = repeat(None, loops), clock()
        for _ in calls:
            await deferred.awaited(call())
        return clock() - start


async def _returning(value: Any) -> Any:
    return value


async def _yielding(items: list[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item


@contextmanager
def _timed_imports(clock: Callable[[], float]) -> Iterator[list[float]]:
    """Yield a list that gathers the seconds of each import."""
    seconds: list[float] = []
    plain_import = builtins.__import__

    def timed_import(*arguments: Any, **options: Any) -> Any:
        start, outer = clock(), len(seconds)
        try:
            return plain_import(*arguments, **options)
        finally:
            seconds[outer:] = [clock() - start]  # It includes the nested imports.

    builtins.__import__ = timed_import
    try:
        yield seconds
    finally:
        if builtins.__import__ is timed_import:
            builtins.__import__ = plain_import


def _busy_threads() -> str | None:
    """Return a warning if another Python thread works on after the call has returned."""
    if "threading" not in sys.modules or sys.modules["threading"].active_count() == 1:
        return None
    start = time.process_time()
    time.sleep(_IDLE_SECONDS)
    if time.process_time() - start < _IDLE_SECONDS / 10:  # Under 10% of a CPU counts as idle.
        return None
    return "another thread works on after the call returns, and that work is not timed"
