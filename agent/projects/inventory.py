"""Compares the benchmarks that a source tree declares with those that their tool lists.

Each compiled kind says what its sources declare. Whatever its programs then do not list is named
as not timed, so that no way of leaving a benchmark out has to be foreseen.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.projects.native_source import Source
from benchfleet.agent.projects.python_source import digest

ANY_PARTS = "((?:.*/)?)"  # In a pattern, for the parts of a name that the source does not spell.

_OTHERS_CODE = re.compile(
    r"(third|3rd)[-_]?party|vendor(ed)?|extern(al)?|_?deps|subprojects|node_modules", re.IGNORECASE
)


@dataclass(frozen=True)
class Declared:
    """A benchmark as the source declares it. It may give a case for each of its parameters."""

    name: str  # As far as the source spells it.
    file: str
    line: int
    body: str  # A hash of its code, without its name.
    scope: str = ""  # Such as its package. If it has one, only cases from there are its own.
    pattern: str = ""  # That begins its cases' names, where `name` does not. Groups are parameters.
    why_not: str = ""  # The likeliest reason, should it not be listed.
    is_computed: bool = False  # Its name is, so it fits any case that has no closer declaration.

    def parameters(self, scope: str, case: str) -> tuple[str, ...] | None:
        """Return what a case's name has beyond this one's, or None if it is another's case."""
        found = self._start.match(case) if self.scope in ("", scope) else None
        return (*found.groups(""), case[found.end() :]) if found else None

    @cached_property
    def _start(self) -> re.Pattern[str]:
        return re.compile(self.pattern or whole_part(self.name))


def whole_part(name: str) -> str:
    """Return a pattern for a name that ends where a parameter, or a namesake's number, begins."""
    return re.escape(name) + r"(?=$|/| ?#\d| \(\d)"


class Inventory:
    def __init__(self, declared: Iterable[Declared]) -> None:
        self._declared, self._listed = list(declared), set[int]()

    def account_for(self, scope: str, case: str) -> list[Declared]:
        """Note that the tool lists a case. Return what may declare it, the closest match first."""
        matches = [
            (len("".join(parameters)), index)
            for index, declared in enumerate(self._declared)
            if (parameters := declared.parameters(scope, case)) is not None
        ]
        matches = [
            match for match in matches if not self._declared[match[1]].is_computed
        ] or matches
        self._listed.update(index for _, index in matches)
        return [self._declared[index] for _, index in sorted(matches)]

    def body(self, scope: str, case: str) -> str:
        """Account for a case, and return a hash of its code and parameters, if those are found."""
        for closest in self.account_for(scope, case):
            return digest(repr((closest.body, closest.parameters(scope, case))).encode())
        return ""

    def unlisted(self) -> list[Declared]:
        return [each for index, each in enumerate(self._declared) if index not in self._listed]


def sources(tree: Tree, suffixes: Sequence[str], containing: str = "") -> Iterator[Source]:
    """Yield the revision's own source files of some types, if they match a pattern somewhere."""
    for file in sorted(tree.snapshot_files()):
        if file.endswith(tuple(suffixes)) and (tree.folder / file).is_file():
            text = (tree.folder / file).read_text(errors="replace")
            if re.search(containing, text):
                yield Source(file, text)


def is_vendored(file: str) -> bool:
    """Return whether a file is in a copy of another project, whose benchmarks nobody expects."""
    return any(map(_OTHERS_CODE.fullmatch, PurePosixPath(file).parts[:-1]))
