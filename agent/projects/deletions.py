"""Tells a benchmark that was deleted from one that head merely did not list.

A case leaves a listing for many reasons: a filter, a failed import, a crash. So it counts as
deleted only if the sources show that.
"""

import filecmp
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from benchfleet.agent.measure.messages import Status
from benchfleet.agent.projects.config import FILE
from benchfleet.agent.projects.messages import SuiteCase
from benchfleet.agent.projects.tree import Tree

_LISTED_IN_FILE = ("command", "built-in")  # The kinds whose cases benchfleet.toml itself defines.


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
        searched = files or self._changed_files - {FILE}
        if any(distinctive & self._words_lost_by(file) for file in searched):
            return None
        if parts:  # It may hide the case, under whatever name.
            return _not_timed(parts[0])
        if not files:
            return "head gives no result for it, and its name has left no source file"
        # An edit can also delete a case without deleting a word, as by shortening a range.
        definition = self._definition(case)
        if self._changed_files.isdisjoint(files) or definition in self._definitions_on_head:
            return f"head does not list it, though its code in {files[0]} is unchanged"
        return None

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
        return _words_in(self._base.folder / file) - _words_in(self._head.folder / file)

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


def _words_in(file: Path) -> set[str]:
    return _words(file.read_text(errors="replace")) if file.is_file() else set()
