"""Keeps a task process ready for a command's local runs. This module must be quick to import."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from benchfleet.agent.cluster.task_process import TaskProcess
from benchfleet.agent.cluster.task_server import load

_ready: ContextVar[list[TaskProcess] | None] = ContextVar("ready", default=None)


@contextmanager
def standing_by() -> Iterator[None]:
    """Start a task process now, so that it loads while this one does. The block's runs share it."""
    ready = [TaskProcess()]
    token = _ready.set(ready)
    try:
        ready[0].submit(load)
        yield
    finally:
        _ready.reset(token)
        for process in ready:
            process.close()


def take() -> TaskProcess:
    ready = _ready.get()
    return ready.pop() if ready else TaskProcess()


def give_back(process: TaskProcess) -> None:
    if (ready := _ready.get()) is None:
        process.close()
    else:
        ready.append(process)
