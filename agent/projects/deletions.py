"""Tells a benchmark that was deleted from one that head merely did not list.

A case leaves a listing for many reasons: a filter, a failed import, a crash. So it counts as
deleted only if the sources show that.
"""

import filecmp
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.engine.messages import SuiteCase
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.projects.config import FILE

_LISTED_IN_FILE = ("command", "built-in")  # The kinds whose cases benchfleet.toml itself defines.
# These may list a report's cases, or choose among them, though another file defines them.
_MAY_ONLY_MENTION = re.compile(
    r"(.*/)?(.*\.(md|rst|txt|(ba)?sh|mk|toml|ini|cfg|ya?ml)|(gnu)?makefile|justfile|package\.json)",
    re.IGNORECASE,
)
_DEFINED_NAME = re.compile(r"(\w+)\s*[(:]")  # As in `def name(`, `void name(` or `class Name:`.


def mark_missing(
    sides: Sequence[Sequence[SuiteCase]], trees: Sequence[Tree]
) -> tuple[SuiteCase, ...]:
    """Return base's cases. Each that head lacks, and has not deleted, says so in `missing`."""
    change, names = _Change(sides, trees), {case.name for case in sides[1]}
    return tuple(
        case if case.name in names else replace(case, missing=change.why_not_deleted(case))
        for case in sides[0]
    )


class _Change:
    def __init__(self, sides: Sequence[Sequence[SuiteCase]], trees: Sequence[Tree]) -> None:
        self._base, self._head = trees
        self._kinds = {suite.name: suite.kind for suite in self._base.recipe.suites}
        self._timed = [case for case in sides[1] if case.status == Status.OK]
        untimed = {case.name for case in sides[0] if case.status != Status.OK}
        self._newly_untimed = [
            case for case in sides[1] if case.status != Status.OK and case.name not in untimed
        ]
        self._words_lost_by = cache(self._find_words_lost_by)
        self._words_in_names = cache(self._find_words_in_names)
        self._blocks_lost_by = cache(lambda file: self._blocks_only_in(self._base, file))
        self._untimed_blocks = cache(self._find_untimed_blocks)

    def why_not_deleted(self, case: SuiteCase) -> str | None:
        if (kind := self._kinds[case.suite]) in _LISTED_IN_FILE:
            return None if FILE in self._changed_files else "head does not list it"
        parts = [part for part in self._newly_untimed if part.suite == case.suite]
        if holder := next((part for part in parts if _is_within(case, part)), None):
            return _not_timed(holder)
        if kind == "report" and parts:  # Its output may be cut short, whatever the sources say.
            return _not_timed(parts[0])
        # A report's cases come from what a program prints, so any file may define them.
        files = [] if kind == "report" else self._defining_files(case)
        distinctive = _words(case.name.removeprefix(case.suite)) - self._words_in_names(case.suite)
        for file in files:
            if place := self._untimed_copy(case, file):
                return f"its code is now {place}, which head does not time"
        for file in files or self._changed_files - {FILE}:
            lost = distinctive & self._words_lost_by(file)
            if lost and not files and _MAY_ONLY_MENTION.fullmatch(file):
                lost -= self._words_in_code
            if lost:
                return None
        if parts:  # It may hide the case, under whatever name.
            return _not_timed(parts[0])
        if not files:
            return "head gives no result for it, and no source shows that it was deleted"
        # An edit can also delete a case without deleting a word, as by shortening a range.
        definition = self._definition(case)
        if self._changed_files.isdisjoint(files) or definition in self._definitions_on_head:
            return f"head does not list it, though its code in {files[0]} is unchanged"
        return None

    def _untimed_copy(self, case: SuiteCase, file: str) -> str | None:
        """Return where a case's function or class went, if it was only moved or disabled."""
        words = _words(case.name.removeprefix(case.suite))
        for name, body in sorted(self._blocks_lost_by(file)):
            if name in words and (place := self._untimed_blocks(Path(file).suffix).get(body)):
                return place
        return None

    def _find_untimed_blocks(self, suffix: str) -> dict[str, str]:
        """Return, by its body, the place of each block that is new on head and is not timed."""
        places: dict[str, str] = {}
        for file in (name for name in self._head.snapshot_files() if Path(name).suffix == suffix):
            if added := self._blocks_only_in(self._head, file):
                timed = _words(" ".join(case.name for case in self._timed if file in case.sources))
                places |= {body: f"{name} in {file}" for name, body in added if name not in timed}
        return places

    def _blocks_only_in(self, tree: Tree, file: str) -> set[tuple[str, str]]:
        other = self._head if tree is self._base else self._base
        text, other_text = _text(tree.folder / file), _text(other.folder / file)
        return set() if text == other_text else {*_blocks(text)} - {*_blocks(other_text)}

    @cached_property
    def _words_in_code(self) -> set[str]:
        code = filterfalse(_MAY_ONLY_MENTION.fullmatch, self._head.snapshot_files())
        return {word for name in code for word in _words(_text(self._head.folder / name))}

    @cached_property
    def _changed_files(self) -> set[str]:
        def differs(name: str) -> bool:
            old, new = self._base.folder / name, self._head.folder / name
            return old.is_file() and not (new.is_file() and filecmp.cmp(old, new, shallow=False))

        return set(filter(differs, self._base.snapshot_files()))

    @cached_property
    def _definitions_on_head(self) -> set[frozenset[tuple[str, str]]]:
        return set(map(self._definition, self._timed))

    def _defining_files(self, case: SuiteCase) -> list[str]:
        return [name for name in case.sources if (self._base.folder / name).is_file()]

    def _definition(self, case: SuiteCase) -> frozenset[tuple[str, str]]:
        return frozenset((file, case.sources[file]) for file in self._defining_files(case))

    def _find_words_lost_by(self, file: str) -> set[str]:
        return _words(_text(self._base.folder / file)) - _words(_text(self._head.folder / file))

    def _find_words_in_names(self, suite: str) -> set[str]:
        names = (case.name for case in self._timed if case.suite == suite)
        return _words(" ".join(name.removeprefix(suite) for name in names))


def _is_within(case: SuiteCase, part: SuiteCase) -> bool:
    """Return whether a case is one of a benchmark's or a file's, as `s/sort/8` is of `s/sort`."""
    return part.name != part.suite and bool(re.match(rf"{re.escape(part.name)}\W", case.name))


def _not_timed(part: SuiteCase) -> str:
    return f"on head, {part.name} is not timed: {part.reason}"


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() else ""


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """Yield the name and the body of each function and class, as its indentation shows them."""
    lines = [(len(line) - len(line.lstrip()), line.strip()) for line in text.splitlines()]
    lines = [(depth, code) for depth, code in lines if code]
    for number, (depth, header) in enumerate(lines, 1):
        end = number
        while end < len(lines) and (lines[end][0] > depth or lines[end][1][0] in "){"):
            end += 1
        if end > number and (name := _DEFINED_NAME.search(header)):
            yield name[1], "\n".join(code for _, code in lines[number:end])
