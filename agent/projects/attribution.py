"""Tells the project's frames from others in a profile, and finds what a change did to each."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache, cached_property, lru_cache
from itertools import chain
from pathlib import Path, PurePosixPath

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.profilers.stacks import Frame, Profile, Stack
from benchfleet.agent.projects.definitions import BRACED, Definition, definitions

Function = tuple[str, str | None]  # A name and a file, by which revisions are matched.

_IN_ANY_TREE = re.compile(r".*/builds/[0-9a-f]{16}/tree/")  # ccache may give another tree's paths.
_STANDARD = re.compile(r"[<&]*(std|core|alloc|__gnu_cxx|benchmark)::|(runtime|testing)\.|[(_]")
_MAX_SOURCE_BYTES = 16 << 20


@dataclass(frozen=True)
class Edit:
    """What a change did to one function. Lines are head's."""

    first_line: int
    changed: bool | None  # None where there is no base.
    lines: tuple[int, ...] = ()  # Those that are new or differ.


class Sources:
    """One revision's source files. `other` is the revision that it is compared with."""

    def __init__(self, tree: Tree, other: Tree | None = None) -> None:
        self._tree, self._other, self._files = tree, other, set(tree.snapshot_files())
        self._by_name = defaultdict(list)
        for file in sorted(self._files):
            self._by_name[PurePosixPath(file).name].append(file)
        self._frame, self._locate = cache(self._own_frame), cache(self._source_file)
        self.text, self.definitions = cache(self._read), cache(self._find_definitions)

    def attribute(self, profile: Profile) -> Profile:
        """Return a profile in which the project's frames are marked, with files relative to it."""

        def marked(stack: Stack) -> Stack:
            frames = list(map(self._frame, stack))
            # A comprehension or a lambda has become the function that it stands in.
            folded = zip(frames, [*stack[1:], None], [*frames[1:], None], strict=True)
            return tuple(
                frame
                for frame, inner, renamed in folded
                if not (inner and renamed and inner.name.endswith(">") and renamed[:2] == frame[:2])
            )

        stacks = ((marked(stack), weight) for stack, weight in profile.stacks.items())
        return replace(profile, stacks=Profile.of("", "", stacks).stacks)

    def with_lines_of(self, head: "Sources", profile: Profile) -> Profile:
        """Renumber the project's lines as head has them, so that lines can be compared too."""

        def moved(frame: Frame) -> Frame:
            if not (frame.own and frame.file and frame.line):
                return frame
            lines = _matching_lines(self.text(frame.file), head.text(frame.file))
            return frame._replace(line=lines.get(frame.line) if lines else frame.line)

        stacks = ((tuple(map(moved, stack)), weight) for stack, weight in profile.stacks.items())
        return replace(profile, stacks=Profile.of("", "", stacks).stacks)

    def _read(self, file: str) -> str:
        path = self._tree.folder / file
        readable = path.is_file() and path.stat().st_size < _MAX_SOURCE_BYTES
        return path.read_text(encoding="utf-8-sig", errors="replace") if readable else ""

    def _find_definitions(self, file: str) -> list[Definition]:
        return definitions(file, self.text(file))

    def _own_frame(self, frame: Frame) -> Frame:
        if not frame.file:
            return frame
        if frame.line and (file := self._locate(frame.file)):
            around = self._around(file, frame.line) if file.endswith(".py") else None
            return Frame(around.name if around else frame.name, file, frame.line, True)
        built = frame.file.startswith(f"{self._tree.folder}/")
        if (
            built and not frame.line and not _STANDARD.match(frame.name)
        ):  # It has no debugging data.
            files = self._defining(frame.name)
            if files and "-packages/" not in frame.file.removeprefix(str(self._tree.folder)):
                return Frame(frame.name, files[0] if len(files) == 1 else None, None, True)
        # The two sides' paths must agree, and a library is best known by its own part of them.
        short = re.sub(r".*(-packages|/lib/python[\d.]+)/", "", _IN_ANY_TREE.sub("", frame.file))
        return Frame(frame.name, short, frame.line)

    def _around(self, file: str, line: int) -> Definition | None:
        inside = (
            found for found in reversed(self.definitions(file)) if found.first <= line <= found.last
        )
        return next(inside, None)

    def _source_file(self, path: str) -> str | None:
        """Return the project's file that a profiler's path names, or is an installed copy of."""
        relative = re.sub(r"^(\.\./)+", "", _IN_ANY_TREE.sub("", os.path.normpath(path)))
        if relative in self._files:
            return relative
        if relative.startswith("/"):
            return None
        namesakes = self._by_name[PurePosixPath(relative).name]
        if not (copy := self._tree.folder / relative).is_file():  # It is relative to a subfolder.
            endings = (f"/{relative}", f"/{relative.partition('/')[2]}")
            fitting = [file for file in namesakes if f"/{file}".endswith(endings)]
            return fitting[0] if len(fitting) == 1 else None
        same = (file for file in namesakes if self.text(file) == self.text(relative))
        return next(same, None) or (relative if self._differs(relative, copy) else None)

    def _differs(self, relative: str, copy: Path) -> bool:
        """Return whether a generated or installed file differs between the sides."""
        if not self._other:
            return False
        twin = self._other.folder / relative
        return not twin.is_file() or twin.read_bytes() != copy.read_bytes()

    @cached_property
    def _mentions(self) -> dict[str, list[str]]:
        """The files in which each word stands before a bracket."""
        found = defaultdict(list)
        for file in sorted(file for file in self._files if file.endswith(BRACED)):
            for word in set(re.findall(r"\b(\w+)\s*[(<\[]", self._read(file))):
                found[word].append(file)
        return found

    def _defining(self, name: str) -> list[str]:
        """Return the files that define a function; of several, those that name its class."""
        *owners, word = re.findall(r"\w+", name) or [""]
        files = [file for file in self._mentions.get(word, ()) if self.named(file, name)]
        with_owner = [file for file in files if owners and owners[-1] in self.text(file)]
        return with_owner or files

    def named(self, file: str, name: str) -> list[Definition]:
        last = name if file.endswith(".py") else re.split(r"::|\.", name)[-1]
        return [found for found in self.definitions(file) if found.name == last]

    def definition(self, frame: Frame) -> Definition | None:
        """Return a frame's function; of several with its name, the one that has its line."""
        named, line = self.named(frame.file or "", frame.name), frame.line or 0
        with_line = (found for found in named if found.first <= line <= found.last)
        return next(chain(with_line, named), None) or self._around(frame.file or "", line)

    def lines(self, file: str, definition: Definition) -> list[str]:
        function_lines = self.text(file).split("\n")[definition.first - 1 : definition.last]
        return [line.strip() for line in function_lines]


@lru_cache(maxsize=32)
def _matching_lines(old: str, new: str) -> dict[int, int]:
    """Return the new number of each line that is kept or replaced; nothing if all are in place."""
    if old == new:
        return {}
    old_lines, new_lines = (
        [line.strip() for line in version.split("\n")] for version in (old, new)
    )
    matcher = SequenceMatcher(None, old_lines, new_lines)
    return {
        before + 1: after + 1
        for _, *ends in matcher.get_opcodes()
        for before, after in zip(range(*ends[:2]), range(*ends[2:]), strict=False)
    }


def edits(frames: Iterable[Frame], head: Sources, base: Sources | None) -> dict[Function, Edit]:
    """Return what the change did to each of the project's functions among head's frames."""
    found, seen = dict[Function, Edit](), set()
    for frame in frames:
        if not (frame.own and frame.file):
            continue
        function, defined = (frame.name, frame.file), head.definition(frame)
        if (function, defined) not in seen and not (function in found and found[function].changed):
            seen.add((function, defined))
            found[function] = _edit(frame, frame.file, defined, head, base)
    return found


def _edit(
    frame: Frame, file: str, defined: Definition | None, head: Sources, base: Sources | None
) -> Edit:
    first = defined.first if defined else frame.line or 1
    if not base or base.text(file) == head.text(file):
        return Edit(first, False if base else None)
    if not defined:  # Such as a module's top level: its line is all that is known of it.
        line = head.text(file).split("\n")[first - 1 : first]
        return Edit(first, True if line and line[0] not in base.text(file) else None)
    new = head.lines(file, defined)
    olds = [base.lines(file, old) for old in base.definitions(file) if old.name == defined.name]
    if new in olds:
        return Edit(first, False)
    matcher = max(
        (SequenceMatcher(None, old, new) for old in olds or [[]]), key=SequenceMatcher.ratio
    )
    changed = (range(*block[3:]) for block in matcher.get_opcodes() if block[0] != "equal")
    return Edit(first, True, tuple(first + index for block in changed for index in block))
