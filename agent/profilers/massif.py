"""Finds where a program's heap was allocated at its peak, with Valgrind's massif."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import symbols, tools
from benchfleet.agent.profilers.stacks import BYTES, Frame, Profile, Run, Stack

# With time counted in bytes, every large allocation is followed by a snapshot.
_OPTIONS = ("--time-unit=B", "--detailed-freq=1", "--threshold=0.1", "--trace-children=yes")
_NAMES = ("--fullpath-after=", "--read-inline-info=yes")
_NODE = re.compile(r"^( *)n(\d+): (\d+) (.*)$", re.MULTILINE)
_PLACE = re.compile(r"0x\w+: (.*) \((?:in (/.*)|([^()]*):(\d+))\)")


def record(node: NodeSettings, run: Run, command: Sequence[str], scratch: Path) -> Profile:
    """Return the stacks of the process whose heap grew largest."""
    folder = tools.empty_folder(scratch / "massif")
    valgrind = ["env", "DEBUGINFOD_URLS=", tools.require(node, "valgrind"), "--quiet"]
    output = f"--massif-out-file={str(folder).replace('%', '%%')}/%p"
    run([*valgrind, "--tool=massif", *_OPTIONS, *_NAMES, output, *command])
    texts = (file.read_text(errors="replace") for file in folder.iterdir())
    snapshots = (snapshot for text in texts for snapshot in text.split("\nsnapshot="))
    return Profile.of("massif", BYTES, _stacks(max(snapshots, key=_heap_bytes, default="")))


def _heap_bytes(snapshot: str) -> int:
    return int(root[3]) if (root := _NODE.search(snapshot)) else 0


def _stacks(snapshot: str) -> Iterator[tuple[Stack, float]]:
    """Read a snapshot's tree, in which a node's children are its callers."""
    callers: list[Frame] = []
    for indent, children, size, text in _NODE.findall(snapshot):
        del callers[max(0, len(indent) - 1) :]
        if place := _PLACE.fullmatch(text):
            line = int(place[4]) if place[4] else None
            callers.append(Frame(symbols.plain_name(place[1]), place[2] or place[3], line))
        elif indent:
            callers.append(Frame("(others)"))
        if callers and children == "0":
            yield tuple(reversed(callers)), int(size)
