"""A child process that runs tasks on this machine, as its parent sees it."""

import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from benchfleet.agent.cluster.access import inherited_environment
from benchfleet.agent.measure import watchdog
from benchfleet.agent.measure.kept_process import KeptProcess

_SERVE = "from benchfleet.agent.cluster.task_server import main; main()"
_WATCH_EVERY = 5  # Seconds. Each look lists the host's processes.


class ProcessEnded(Exception):
    """The process ended before it had answered."""


class TaskProcess:
    """It runs tasks in turn. Only a thread ever waits for it, so it cannot hold up its parent."""

    def __init__(self) -> None:
        # Its working folder is not ours, which is the user's project, lest it import from there.
        self._folder = tempfile.TemporaryDirectory(prefix="benchfleet-", ignore_cleanup_errors=True)
        folder = Path(self._folder.name)
        environment = inherited_environment() | {watchdog.FOLDER_VARIABLE: str(folder)}
        self._process = KeptProcess([sys.executable, "-Pc", _SERVE], environment, folder)
        # The thread has its own descriptors, which stay valid however the process is closed.
        self._requests = os.fdopen(os.dup(self._process.requests.fileno()), "wb")
        self._replies = os.fdopen(os.dup(self._process.replies.fileno()), "rb")
        self._thread = ThreadPoolExecutor(1)
        self._watchdog, self._watched_at = watchdog.Watchdog(folder), time.monotonic()

    @property
    def closed(self) -> bool:
        return self._process.closed

    def submit(self, task: Callable[[], object]) -> Future[object]:
        """Start a task once the earlier ones have ended. Its future may raise ProcessEnded."""
        return self._thread.submit(self._exchange, pickle.dumps(task))

    def _exchange(self, request: bytes) -> object:
        try:
            pickle.dump(request, self._requests)
            self._requests.flush()
            return pickle.load(self._replies)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError):
            raise ProcessEnded from None

    def kill_if_stuck(self) -> None:
        if not self.closed and time.monotonic() >= self._watched_at + _WATCH_EVERY:
            self._watchdog.look(self._process.keeper_pid)
            self._watched_at = time.monotonic()

    def how_it_ended(self) -> str:
        """Close a process that has ended by itself, and return the cause."""
        cause = self._process.how_it_ended()
        self._release()
        return cause

    def close(self) -> None:
        """End the process and all that it started, even in the middle of a task."""
        if not self.closed:
            self._process.close()
            self._release()

    def _release(self) -> None:
        for pipe in (self._requests, self._replies):
            self._thread.submit(pipe.close)
        self._thread.shutdown(wait=False)
        self._folder.cleanup()
