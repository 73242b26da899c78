"""Starts a worker, as its keeper asks: `python start.py KIND CPUS [ARGUMENT...]`.

KIND is a module of this folder.
"""

import os
import sys
from importlib import import_module
from types import ModuleType

# This variable may hold a command, with a word on each line, under which the worker is to run.
UNDER = "BENCHFLEET_UNDER"
COVER = "BENCHFLEET_COVER"  # If set, the worker records which files' code it runs.

_PACKAGE = "_benchfleet_workers"  # A name that no project has.


def main() -> None:
    kind, cpus, *arguments = sys.argv[1:]
    if sys.platform == "linux":  # It inherited the one CPU to which tasks are kept.
        os.sched_setaffinity(0, map(int, cpus.split(",")))
    folder = os.path.dirname(os.path.realpath(__file__))  # noqa: PTH120 (pathlib is slow to load)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    sys.modules[_PACKAGE].__path__ = [folder]
    if under := os.environ.pop(UNDER, "").splitlines():
        os.execvp(under[0], [*under, sys.executable, *sys.argv])
    keeper = import_module(f"{_PACKAGE}.keeper")
    replies = int(os.environ.pop(keeper.REPLIES))
    os.set_inheritable(replies, False)
    channel = import_module(f"{_PACKAGE}.channel").Channel(replies)
    if keeper.LAYOUT in os.environ:
        import_module(f"{_PACKAGE}.layout").shift_mappings()
    if os.environ.pop(COVER, None):
        import_module(f"{_PACKAGE}.coverage").start()
    import_module(f"{_PACKAGE}.{kind}").main(channel, *arguments)


if __name__ == "__main__":
    main()
