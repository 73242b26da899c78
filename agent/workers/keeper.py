"""The parent of each worker. It keeps the end of the output, and lets no process outlive it.

It runs as `python keeper.py LIFELINE COMMAND...`, until the descriptor LIFELINE can be read.
A gate starts dozens, so it does without typing, signal and contextlib: they would double its cost.
"""

# ruff: noqa: SIM105
from __future__ import annotations

import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

SIGNALLED = 128  # Added to a signal's number in the keeper's exit status, as a shell does.
TAIL_BYTES = 4096  # How much of the end of the output is kept.
REPLIES = "BENCHFLEET_REPLIES"  # This variable gives the worker its descriptor for replies.
LAYOUT = "BENCHFLEET_LAYOUT"  # If set, the seed of the worker's memory layout. See layout.py.
PRESENT_PERSONALITY, NO_RANDOM_ADDRESSES = 0xFFFFFFFF, 0x40000  # From personality(2).

_SIGKILL = 9
_PR_SET_CHILD_SUBREAPER = 36  # From linux/prctl.h: orphaned descendants become its children.


def main() -> NoReturn:
    """Start the worker as a new program. A mere fork could not reach macOS's services, as Metal."""
    lifeline, command = int(sys.argv[1]), sys.argv[2:]
    adopt_orphans()
    if LAYOUT in os.environ and sys.platform == "linux":
        import ctypes

        personality = ctypes.CDLL(None).personality  # A container may refuse, which adds noise.
        personality(personality(PRESENT_PERSONALITY) | NO_RANDOM_ADDRESSES)
    output, write_end = os.pipe()
    replies = os.dup(1)
    os.set_inheritable(replies, True)
    os.set_inheritable(lifeline, False)
    variables = {**os.environ, REPLIES: str(replies)}
    to_the_pipe = [(os.POSIX_SPAWN_DUP2, write_end, stream) for stream in (1, 2)]
    try:
        worker = os.posix_spawnp(
            command[0], command, variables, file_actions=to_the_pipe, setpgroup=0
        )
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    for descriptor in (0, 1, replies, write_end):
        os.close(descriptor)
    _supervise(worker, lifeline, output)


def adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_children() -> None:
    """Kill all children, even those that left the process group. Only Linux lists them."""
    while remaining := children():
        for child in remaining:
            os.kill(child, _SIGKILL)
            os.waitpid(child, 0)


def children() -> list[int]:
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as file:  # noqa: PTH123
            return [int(child) for child in file.read().split()]
    except OSError:
        return []


def _supervise(worker: int, lifeline: int, output: int) -> NoReturn:
    tail, watched = b"", [lifeline, output]
    while lifeline not in select.select(watched, [], [])[0]:
        chunk = os.read(output, 1 << 16)
        tail = (tail + chunk)[-TAIL_BYTES:]
        watched = watched if chunk else [lifeline]
    for kill in (os.killpg, os.kill):  # It may have left its group.
        try:
            kill(worker, _SIGKILL)
        except (ProcessLookupError, PermissionError):  # The latter is macOS, for a zombie.
            pass
    code = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    end_children()
    if select.select([output], [], [], 0)[0]:
        tail = (tail + os.read(output, 1 << 20))[-TAIL_BYTES:]
    try:
        os.write(2, tail)
    except OSError:  # Its reader is gone.
        pass
    os._exit(code if code >= 0 else SIGNALLED - code)


if __name__ == "__main__":
    main()
