"""The process that runs this machine's tasks when there is no fleet, in place of Ray's worker.

It reads one pickled function at a time, and writes what that returned, or a `TaskFailed`.
"""

import os
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from benchfleet.agent import suites
from benchfleet.agent.workers.keeper import REPLIES

if TYPE_CHECKING:
    from benchfleet.agent.node import NodeSettings


@dataclass(frozen=True)
class TaskFailed:
    cause: str


def load() -> None:
    """Import most of what rounds need, ahead of the first."""
    for module in ("tasks", "projects.listing"):
        import_module(f"benchfleet.agent.{module}")
    for kind in suites.KINDS:
        suites.runner_for(kind)


def run_on(node: "NodeSettings", task: Callable[..., object], *arguments: object) -> object:
    """Run a task as a node's Ray would: with the node's settings, and on its first CPU."""
    os.environ.update(node.environment())
    if sys.platform == "linux":
        os.sched_setaffinity(0, [min(node.cpus)])
    return task(*arguments)


def _answer(request: bytes) -> bytes:
    try:
        return pickle.dumps(pickle.loads(request)())
    except Exception as error:
        return pickle.dumps(TaskFailed(f"{type(error).__name__}: {error}"))


def main() -> None:
    # A background job ignores SIGINT, and so would the profilers, which are stopped with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(int(os.environ.pop(REPLIES)), "wb")
    os.set_inheritable(replies.fileno(), False)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    with suppress(EOFError):
        while True:
            replies.write(_answer(pickle.load(requests)))
            replies.flush()
