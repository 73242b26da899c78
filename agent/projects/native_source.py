"""Reads C, C++, Rust and Go far enough to find a benchmark's code, and to fingerprint it."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.projects.definitions import definitions
from benchfleet.agent.projects.python_source import digest
from benchfleet.agent.projects.syntax import parsed

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tpp")
C_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".m", ".mm", *_HEADERS)

_PUNCTUATION = re.compile(r"[][(){},]")
_OPENS_BLOCK = re.compile(r"\s*\{")
_LITERAL = re.compile(r'"((?:[^"\\]|\\["\\])*)"')


def code_digest(file: str, text: str) -> str:
    """Return a hash of a file's code, or of a part of it, without its comments and layout."""
    return digest(parsed(file, text).bare().encode(errors="surrogateescape"))


def file_digest(path: Path) -> str:
    return code_digest(path.name, path.read_text("utf-8", errors="surrogateescape"))


def file_fingerprint(tree: Path, file: str) -> dict[str, str]:
    path = (tree / file).resolve()
    inside = path.is_relative_to(tree) and path.is_file()
    return {str(path.relative_to(tree)): file_digest(path)} if inside else {}


def literal(argument: str) -> str | None:
    """Return the value of an argument that is one plain string, and else None."""
    found = _LITERAL.fullmatch(argument)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else None


class Span(NamedTuple):
    """A function, or a call with any block that follows it, by its offsets in a source."""

    name: str
    start: int
    end: int
    arguments: tuple[str, ...] = ()
    block: str = ""

    def holds(self, inner: "Span") -> bool:
        return self.start < inner.start < self.end

    @property
    def first(self) -> str:
        return self.arguments[0] if self.arguments else ""


class Source:
    def __init__(self, file: str, text: str) -> None:
        self.file, self.text = file, text

    @cached_property
    def code(self) -> str:
        """The text, with spaces in place of comments, strings and the preprocessor's lines."""
        return parsed(self.file, self.text).blanked()

    @cached_property
    def fingerprint(self) -> dict[str, str]:
        return {self.file: self.digest(self.text)}

    def digest(self, *parts: str) -> str:
        return code_digest(self.file, "\n".join(parts))

    @cached_property
    def functions(self) -> list[Span]:
        starts = [0, *(found.end() for found in re.finditer("\n", self.text)), len(self.text)]
        return [
            Span(function.name, starts[function.first - 1], starts[function.last])
            for function in definitions(self.file, self.text)
        ]

    def function_around(self, inner: Span) -> Span | None:
        return next((outer for outer in self.functions if outer.holds(inner)), None)

    def without_name(self, function: Span) -> str:
        text = self.text[function.start : function.end]
        return re.sub(rf"\b{re.escape(function.name)}\b", "", text, count=1)

    def line(self, span: Span) -> int:
        return self.text.count("\n", 0, span.start) + 1

    def calls(self, pattern: str) -> Iterator[Span]:
        """Yield each call of a function or macro whose name matches a pattern."""
        for found in re.finditer(rf"(?<!\w)({pattern})\s*\(", self.code):
            arguments, end = self._bracketed(found.end() - 1)
            while self.code[end : end + 1] == "(":  # As in BENCHMARK_ADVANCED("name")(meter).
                end = self._bracketed(end)[1]
            opening = _OPENS_BLOCK.match(self.code, end)
            block_end = self._bracketed(opening.end() - 1)[1] if opening else end
            yield Span(found[1], found.start(), block_end, arguments, self.text[end:block_end])

    def _bracketed(self, opening: int) -> tuple[tuple[str, ...], int]:
        """Return what commas part within a bracket, and the offset after its end."""
        parts, start, depth = [], opening + 1, 0
        for mark in _PUNCTUATION.finditer(self.code, opening):
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
            if not depth or (depth == 1 and mark[0] == ","):
                parts.append(self.text[start : mark.start()].strip())
                start = mark.end()
            if not depth:
                break
        return tuple(filter(None, parts)), start
