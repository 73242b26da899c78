"""Compares what a tool has listed with the source tree, to find benchmarks that it never saw."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.projects.python_module import Definition
from benchfleet.agent.projects.python_source import SuiteSources
from benchfleet.agent.workers.places import Place

# It takes a file and a function there. If that looks like a benchmark, it returns the reason for
# which the tool would pass it over.
WhyNot = Callable[[str, Definition], str | None]

_UNPARSED = "it is not loaded, and its syntax cannot be read"
_CONDITIONAL = "it is defined only under a condition, which does not hold here"


class Missed(NamedTuple):
    """A benchmark, or a class or a file of them, that is in the source and is not timed."""

    file: str
    names: tuple[str, ...]  # Of its classes and its function.
    reason: str
    replaced: bool = False  # A later function of its name is timed.


class Census:
    def __init__(
        self, tree: Path, top: Path, sources: SuiteSources, snapshot: Iterable[str]
    ) -> None:
        """Look at a suite's folder, or at its one file. `snapshot` has the revision's files."""
        self._tree, self._sources = tree, sources
        found = [top] if top.is_file() else sorted(self._python_files(top, set()))
        self.files = [str(file.relative_to(tree)) for file in found]
        written = {str(tree / file) for file in snapshot}  # A build may have made copies of them.
        self._written = [file for file in self.files if os.path.realpath(tree / file) in written]

    def _python_files(self, folder: Path, seen: set[Path]) -> Iterator[Path]:
        """Yield a folder's Python files at any depth, through links, but for installed ones."""
        real = Path(os.path.realpath(folder))
        if real in seen or not (real.is_dir() and real.is_relative_to(self._tree)):
            return
        seen.add(real)
        for path in sorted(folder.iterdir(), key=Path.is_symlink):
            if path.suffix == ".py" and path.is_file():
                yield path
            elif path.name not in ("site-packages", ".git") and path.is_dir():
                yield from self._python_files(path, seen)

    def matching(self, pattern: str) -> list[str]:
        """Return the source files whose text has a pattern. The others need not be parsed."""
        search = re.compile(pattern.encode()).search
        return [file for file in self._written if search((self._tree / file).read_bytes())]

    def mentioning(self, names: Collection[str]) -> list[str]:
        return self.matching(rf"\b({'|'.join(map(re.escape, names))})\b") if names else []

    def benchmarks(self, files: Iterable[str], why_not: WhyNot) -> list[tuple[str, Definition]]:
        """Return the functions that look like benchmarks, each with its file."""
        return [
            (file, function)
            for file in files
            for function in self._sources.module(file).definitions()
            if why_not(file, function)
        ]

    def missed(
        self, files: Sequence[str], listed: Iterable[Sequence[str]], why_not: WhyNot
    ) -> list[Missed]:
        """Return what some files define, and what inherits that, but for the places listed."""
        places = {Place(*place) for place in listed}
        loaded, written = {place.file for place in places}, self.benchmarks(files, why_not)
        unparsed = (file for file in files if not self._sources.module(file).parsed)
        found = [Missed(file, (), _UNPARSED) for file in unparsed if file not in loaded]
        for file, function in written:
            names = (*filter(None, function.owner.split(".")), function.name)
            if Place(file, function.owner, function.name) not in places:
                by_condition = function.conditional and file in loaded
                reason = _CONDITIONAL if by_condition else why_not(file, function)
                found.append(Missed(file, names, str(reason)))
            elif function.count > 1:
                reason = f"{function.count} functions have this name, and only the last can run"
                found.append(Missed(file, names, f"{reason}: rename the others", replaced=True))
        known = {place[:2] for place in places}
        known |= {(file, function.owner) for file, function in written}
        for file, method in self._inherited(written):
            if (file, method.owner) not in known and (reason := why_not(file, method)):
                found.append(Missed(file, tuple(method.owner.split(".")), reason))
        return found

    def _inherited(self, written: Sequence[tuple[str, Definition]]) -> list[tuple[str, Definition]]:
        """Return one benchmark of each class that inherits any. Base classes go by their names."""
        added = {method.owner.rpartition(".")[2]: method for _, method in written if method.owner}
        found = dict[tuple[str, str], Definition]()
        while added:
            holders, added = added, {}
            for file in self.mentioning(holders):
                for owner, bases in self._sources.module(file).bases().items():
                    if (base := min(bases & holders.keys(), default=None)) and (
                        file,
                        owner,
                    ) not in found:
                        method = found[file, owner] = replace(holders[base], owner=owner)
                        added[owner.rpartition(".")[2]] = method
        return [(file, method) for (file, _), method in found.items()]
