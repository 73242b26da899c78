"""The stand-in for the `benchmark` fixture of pytest-benchmark and of pytest-codspeed."""

from __future__ import annotations

import gc
import inspect
import pkgutil
import random
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any

from .calls import Calls
from .case_watch import CaseWatch
from .channel import Channel, Refusal
from .pytest_options import timing_of
from .python_code import ImportCheck
from .timing import Timing


class Benchmark:
    enabled, disabled, skipped, has_error, stats = True, False, False, False, None

    def __init__(
        self, channel: Channel, imports: ImportCheck, watch: CaseWatch, item: Any, *, codspeed: bool
    ) -> None:
        self._channel, self._imports, self._item, self._codspeed = channel, imports, item, codspeed
        self._watch = watch
        self.name, self.fullname = item.name, item.nodeid
        call_spec = getattr(item, "callspec", None)
        self.param = call_spec.id if call_spec else None
        self.params = call_spec.params if call_spec else None
        marker = item.get_closest_marker("benchmark")
        self.group = marker.kwargs.get("group") if marker else None
        self.extra_info: dict[str, Any] = {}
        self.used = False
        self.cleanup = ExitStack()  # It is closed when the test ends.

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return self.pedantic(target, args, kwargs, rounds=2)

    def pedantic(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int | None = None,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """Time the target. A test that asks for one call gets one in each process."""

        def set_up() -> partial[Any]:
            # Only pytest-codspeed hands the target's arguments to the set-up too.
            made = setup and (setup(*args, **kwargs or {}) if self._codspeed else setup())
            positional, named = made or (args, kwargs or {})
            return partial(target, *positional, **named)

        def tear_down(call: partial[Any]) -> None:
            if teardown:
                given = call.args[len(partial(target).args) :]  # A partial target brings its own.
                teardown(*given, **call.keywords)

        def time_with_set_up(_: int) -> float:
            seconds = calls.sampler(call := set_up())(1)
            tear_down(call)
            return seconds

        if self.used:
            raise Refusal("the benchmark fixture can be used only once in a test")
        one_round = rounds == 1 or (rounds is None and not setup)
        only_once = one_round and iterations == 1 and not warmup_rounds
        timing = timing_of(self._item)
        if self._codspeed:
            random.seed(0)
            gc.collect(1)  # All generations would take longer than most cases' samples.
            timing = Timing(collects_garbage=False)
        if only_once or warmup_rounds:
            timing = timing._replace(warm_up_calls=warmup_rounds * iterations)
        first = set_up()
        calls = Calls(first, timing, only_once=only_once, keep_result=True, watch=self._watch)
        self.used = True
        tear_down(first)
        self._imports.check()
        observations = calls.observations()
        observations["warning"] = observations["warning"] or self._imports.shadowing
        if only_once:
            self._channel.time(lambda _: calls.first_seconds, singly=True, **observations)
        elif setup or teardown:
            self._channel.time(time_with_set_up, singly=True, **observations)
        else:
            self._channel.time(calls.sampler(first), **observations)
        if inspect.iscoroutine(calls.result):  # The test may or may not await it.
            self.cleanup.callback(calls.result.close)
        return calls.result

    def weave(self, target: Any, **_options: Any) -> None:
        """Time a function or method, given as itself or by name, when the test next calls it."""
        from unittest import mock  # It is slow to load.

        if inspect.ismethod(target):
            owner, name = target.__self__, target.__name__
        else:
            path = target if isinstance(target, str) else _dotted_name(target)
            holder, _, name = path.rpartition(".")
            owner = pkgutil.resolve_name(holder)
        original = getattr(owner, name)
        if not inspect.isroutine(original):
            raise Refusal(f"weave takes a function or a method, and {name} is neither")

        @wraps(original)
        def woven(*args: Any, **kwargs: Any) -> Any:
            self.cleanup.close()  # Calls from here on, recursive ones too, go to the original.
            return self(original, *args, **kwargs)

        unbound = isinstance(inspect.getattr_static(owner, name), (staticmethod, classmethod))
        replacement = staticmethod(woven) if unbound and inspect.isclass(owner) else woven
        self.cleanup.enter_context(mock.patch.object(owner, name, replacement))

    patch = weave


def _dotted_name(target: Any) -> str:
    return f"{getattr(target, '__module__', '')}.{getattr(target, '__qualname__', target)}"
