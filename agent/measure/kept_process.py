"""A program that runs under a keeper (agent/workers/keeper.py), as its parent sees it."""

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from benchfleet.agent.workers import keeper

_EXIT_SECONDS = 2  # From closing its files to its exit, which is the last thing that Python does.
_CLOSE_SECONDS = 10  # A keeper that takes longer is stuck.


class KeptProcess:
    """A program that ends, with all that it started, when it is closed or this process exits."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], folder: Path | None = None
    ) -> None:
        read_end, self._lifeline = os.pipe()
        try:
            self._keeper = subprocess.Popen(
                [sys.executable, "-IS", keeper.__file__, str(read_end), *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                cwd=folder,
                bufsize=0,
                pass_fds=[read_end],
                start_new_session=True,  # Ctrl-C is for this process, which then closes it.
            )
        except OSError:
            os.close(self._lifeline)
            raise
        finally:
            os.close(read_end)
        assert self._keeper.stdin and self._keeper.stdout
        self.requests, self.replies = self._keeper.stdin, self._keeper.stdout  # Unbuffered.
        self.keeper_pid = self._keeper.pid
        self.closed = False
        self.log = ""  # The end of its output, once it is closed.

    def family(self) -> list[psutil.Process]:
        """Return the program's process, and then all that it has started."""
        return psutil.Process(self.keeper_pid).children(recursive=True)

    def how_it_ended(self) -> str:
        """Close a program whose replies have ended. Return words such as "died: Killed"."""
        with suppress(psutil.Error):
            deadline = time.monotonic() + _EXIT_SECONDS
            while time.monotonic() < deadline and any(
                process.status() != psutil.STATUS_ZOMBIE for process in self.family()[:1]
            ):
                time.sleep(0.005)
        self.close()
        code = self._keeper.returncode
        cause = f"exited with status {code}"
        if code - keeper.SIGNALLED in signal.valid_signals():
            cause = f"died: {signal.strsignal(code - keeper.SIGNALLED)}"
        return ": ".join([cause, *self.log.strip().splitlines()[-1:]])

    def close(self) -> None:
        """End the program and whatever it started."""
        if self.closed:
            return
        self.closed = True
        with suppress(BrokenPipeError):  # A fork of this process may hold the lifeline open.
            os.write(self._lifeline, b"\n")
        os.close(self._lifeline)
        with self._keeper:  # Leaving closes its pipes, and waits for it.
            assert self._keeper.stderr
            output, deadline = b"", time.monotonic() + _CLOSE_SECONDS
            while chunk := read_by(deadline, self._keeper.stderr):
                output += chunk
            if chunk is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.keeper_pid, signal.SIGKILL)
        self.log = output.decode(errors="replace").replace("\0", "")


def read_by(deadline: float, pipe: IO[bytes]) -> bytes | None:
    """Return a pipe's next bytes, which are empty at its end; None once the deadline has passed."""
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        return pipe.read(1 << 16) if selector.select(deadline - time.monotonic()) else None
