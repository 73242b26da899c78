"""Compares what a tool has listed with the source tree, to find benchmarks that it never saw."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.projects.python_module import Definition
from benchfleet.agent.projects.python_source import SuiteSources
from benchfleet.agent.workers.places import Place

_UNPARSED = "it is not loaded, and its syntax cannot be read"
_CONDITIONAL = "it is defined only under a condition, which does not hold here"


class Missed(NamedTuple):
    """A benchmark that is written in a file, and is not timed."""

    file: str
    names: tuple[str, ...]  # Of its classes and its function. There are none for a whole file.
    reason: str
    replaced: bool = False  # A later function of its name is timed.


class Census:
    def __init__(self, tree: Path, top: Path, sources: SuiteSources) -> None:
        """Look at a suite's folder, or at its one file."""
        self._tree, self._sources = tree, sources
        found = [top] if top.is_file() else sorted(_python_files(top, set()))
        self.files = [str(file.relative_to(tree)) for file in found]

    def mentioning(self, pattern: str) -> list[str]:
        """Return the files whose text has a pattern. The others need not be parsed."""
        search = re.compile(pattern.encode()).search
        return [file for file in self.files if search((self._tree / file).read_bytes())]

    def missed(
        self,
        files: Iterable[str],
        listed: Iterable[Sequence[str]],
        why_not: Callable[[str, Definition], str | None],
    ) -> Iterator[Missed]:
        """Yield the benchmarks of some files that are not among the places that a worker listed.

        `why_not` gives the reason for which the tool passes over a function that looks like a
        benchmark, and None for any other function.
        """
        places = {Place(*place) for place in listed}
        loaded = {place.file for place in places}
        for file in files:
            module = self._sources.module(file)
            if not (module.parsed or file in loaded):
                yield Missed(file, (), _UNPARSED)
            for function in module.definitions():
                if not (reason := why_not(file, function)):
                    continue
                names = (*filter(None, function.owner.split(".")), function.name)
                if Place(file, function.owner, function.name) not in places:
                    by_condition = function.conditional and file in loaded
                    yield Missed(file, names, _CONDITIONAL if by_condition else reason)
                elif function.count > 1:
                    reason = f"{function.count} functions have this name, and only the last can run"
                    yield Missed(file, names, f"{reason}: rename the others", replaced=True)


def _python_files(folder: Path, seen: set[str]) -> Iterator[Path]:
    """Yield a folder's Python files at any depth, through links, but for installed packages."""
    if (real := os.path.realpath(folder)) in seen or not folder.is_dir():
        return
    seen.add(real)
    for path in sorted(folder.iterdir(), key=Path.is_symlink):
        if path.suffix == ".py" and path.is_file():
            yield path
        elif path.name not in ("site-packages", ".git") and path.is_dir():
            yield from _python_files(path, seen)
