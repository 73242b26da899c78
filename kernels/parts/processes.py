"""Runs a test on many cores at once. Each has a process, so that none waits for Python's lock."""

import os
import pickle
import signal
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from benchfleet.kernels.harness import WrongResult

Outcome = dict[str, Any]  # It has a "status" and a "reason" unless all went well.


def at_once(tests: Sequence[Callable[[], Outcome]]) -> list[Outcome]:
    """Return each test's outcome. The caller must have no other thread."""
    if len(tests) == 1:
        return [_outcome(tests[0])]
    (waiting, starting), children = os.pipe(), []
    for test in tests:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.close(starting)
            _answer(test, waiting, writing)
        os.close(writing)
        children.append((child, reading))
    os.close(waiting)
    os.close(starting)  # That starts them all.
    return [_collect(*child) for child in children]


def _outcome(test: Callable[[], Outcome]) -> Outcome:
    try:
        return test()
    except WrongResult as error:
        return {"status": error.status, "reason": str(error)}
    except Exception as error:
        return {"status": "failed", "reason": f"{type(error).__name__}: {error}"}


def _answer(test: Callable[[], Outcome], waiting: int, writing: int) -> NoReturn:
    try:
        os.read(waiting, 1)
        with os.fdopen(writing, "wb") as pipe:
            pickle.dump(_outcome(test), pipe)
    finally:
        os._exit(0)


def _collect(child: int, reading: int) -> Outcome:
    with os.fdopen(reading, "rb") as pipe:
        answer = pipe.read()
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        return {"status": "failed", "reason": f"its test died: {signal.strsignal(abs(code))}"}
    return dict(pickle.loads(answer))
