"""Finishes work that a call defers: a coroutine, iterator, future, thread or lazy array."""

from __future__ import annotations

import dis
import inspect
import sys
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sized
from functools import cache
from itertools import chain, islice
from typing import Any

from .channel import Refusal

Finisher = Callable[[Any], Any]

_ENDLESS_ITEMS = 5_000_000  # An iterator with this many items is treated as endless.
_RETURNS = {"RETURN_VALUE", "RETURN_CONST"}  # A generator's code that has neither never ends.
_ITEMS_CHECKED = 100  # How many of a collection's items are checked for unfinished work.


def finisher_of(result: Any) -> Finisher | None:
    """Return the function that finishes results like this one, if they need it."""
    if _is_a(result, "asyncio", "Future") and not _has_work(result):
        return None  # Nothing may ever complete it.
    if hasattr(type(result), "block_until_ready"):  # JAX's arrays are computed in the background.
        return _block_until_ready
    if _is_a(result, "mlx.core", "array"):  # MLX's are not computed until somebody asks.
        return sys.modules["mlx.core"].eval  # type: ignore[no-any-return]
    if isinstance(result, (Awaitable, AsyncIterator)):
        return wait_for
    if inspect.isgenerator(result) or (isinstance(result, Iterator) and not _has_methods(result)):
        return consume
    if _is_a(result, "concurrent.futures", "Future"):
        return lambda future: future.result()
    if _is_a(result, "multiprocessing.pool", "ApplyResult"):
        return lambda pending: pending.get()
    if _is_a(result, "threading", "Thread") and result.ident and not result.daemon:
        return lambda thread: thread.join()
    return None


def _block_until_ready(array: Any) -> None:
    array.block_until_ready()


def finish_items(results: Any) -> None:
    """Finish each item of a list, a tuple or a dictionary."""
    for item in _items(results):
        if finish := finisher_of(item):
            finish(item)


def holds_unfinished(result: object) -> bool:
    return any(map(finisher_of, islice(_items(result), _ITEMS_CHECKED)))


def is_lazy(result: object) -> bool:
    """Return whether a result may hold work that is yet to be done."""
    endless = isinstance(result, Iterable) and not isinstance(result, Sized)
    return endless or bool(finisher_of(result)) or holds_unfinished(result)


def consume(items: Iterator[Any]) -> None:
    deque(items, maxlen=0)


def take_all(items: Iterator[Any]) -> tuple[list[Any], bool]:
    """Return an iterator's items, and whether it ended. Time plays no part, so both sides agree."""
    if inspect.isgenerator(items) and not _RETURNS & {
        instruction.opname for instruction in dis.get_instructions(items.gi_code)
    }:
        return [], False
    taken = list(islice(items, _ENDLESS_ITEMS))
    return taken, len(taken) < _ENDLESS_ITEMS


def replay(taken: Iterable[Any], rest: Iterator[Any]) -> Iterator[Any]:
    yield from chain(taken, rest)


def wait_for(pending: Any) -> Any:
    """Await something and return its value; or return an asynchronous iterator's items."""
    loop = pending.get_loop() if hasattr(pending, "get_loop") else event_loop()
    if sys.modules["asyncio"]._get_running_loop():
        raise Refusal(
            "it returns something to await, while an event loop is running already: "
            "call the benchmark from a test that is not async"
        )
    return loop.run_until_complete(awaited(pending))


async def awaited(pending: Any) -> Any:
    return await pending if isinstance(pending, Awaitable) else [item async for item in pending]


@cache
def event_loop() -> Any:
    import asyncio  # It is slow to load, and most cases do not need it.

    return asyncio.new_event_loop()


def _items(result: object) -> Iterable[Any]:
    if isinstance(result, dict):
        return result.values()
    return result if isinstance(result, (list, tuple)) else ()


def _has_work(future: Any) -> bool:
    """Return whether an asyncio future is a task, or comes from `gather` or `run_in_executor`."""
    chained = "_chain_future" in repr(getattr(future, "_callbacks", None))
    return _is_a(future, "asyncio", "Task") or hasattr(future, "_children") or chained


def _has_methods(iterator: object) -> bool:
    """Return whether an iterator has public methods, as a file or a database's cursor has."""
    kind = type(iterator)
    names = (name for name in dir(kind) if name[0] != "_" and name != "from_iterable")
    return any(callable(getattr(kind, name, None)) for name in names)


def _is_a(value: object, module: str, name: str) -> bool:
    """Check a value's class without importing a module that the case has not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
