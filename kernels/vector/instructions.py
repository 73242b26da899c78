"""Counts the vector instructions in assembly for x86 or ARM."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_ON_VECTORS = re.compile(r"%[xyz]mm\d|\bv\d+\.")
# Moves, and what may be a bare load or store, need no arithmetic unit.
_MOVES = re.compile(r"v?(mov|p?broadcast|insert|extract)|ld|st")
_MULTIPLIES = re.compile(r"v?mulp|vfn?m(add|sub)|fmul|fml[as]")
_DIVISIONS = re.compile(r"[vf]?(div|sqrt)")


class Counts(NamedTuple):
    multiplies: int  # Of floats, with or without an addition.
    divisions: int  # And square roots.
    total: int


def loops(assembly: str) -> Iterator[list[str]]:
    """Yield the instructions of each block that branches back to its own start."""
    parts = re.split(r"^(\.?LBB\d+_\d+):.*$", assembly, flags=re.MULTILINE)
    for label, block in zip(parts[1::2], parts[2::2], strict=True):
        if end := re.search(rf"{re.escape(label)}\b", block):
            yield re.findall(r"^\t([a-z{].*)", block[: end.start()].rstrip(), flags=re.MULTILINE)


def count_in_longest_loop(assembly: str) -> Counts:
    """Count the instructions that need a vector unit. One that is in doubt is not counted."""

    def working(loop: list[str]) -> list[str]:
        return [line for line in loop if _ON_VECTORS.search(line) and not _MOVES.match(line)]

    lines = max(map(working, loops(assembly)), key=len, default=[])
    multiplies, divisions = (
        sum(map(bool, map(kind.match, lines))) for kind in (_MULTIPLIES, _DIVISIONS)
    )
    return Counts(multiplies, divisions, len(lines))
