"""Parses C, C++, Rust and Go with tree-sitter, which also reads what does not compile."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from pathlib import PurePath
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

_QUERIES = {
    "cpp": """
        (comment) @comment
        [(string_literal) (raw_string_literal) (char_literal)] @literal
    """,
    "go": """
        (comment) @comment
        [(interpreted_string_literal) (raw_string_literal) (rune_literal)] @literal
        [(function_declaration body: (_)) (method_declaration body: (_))] @function
    """,
    "rust": """
        [(line_comment) (block_comment)] @comment
        [(string_literal) (raw_string_literal) (char_literal)] @literal
        (function_item) @function
        (token_tree "fn" . (identifier) @name_in_macro)
    """,
}
_LANGUAGES = {".go": "go", ".rs": "rust"}  # Any other file is read as C++.
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)


class Function(NamedTuple):
    name: str
    start: int  # The offset of its name.
    end: int


class Syntax:
    def __init__(self, file: str, text: str) -> None:
        language, query = _grammar(_LANGUAGES.get(PurePath(file).suffix, "cpp"))
        # With one byte for each character, a node's offsets are also those in the text.
        as_ascii = re.sub(r"[^\x00-\x7f]", "x", text.replace("\ufeff", " ")).encode()
        tree = Parser(language).parse(as_ascii)
        self._text = text
        self._nodes = defaultdict(list, QueryCursor(query).captures(tree.root_node))

    def blanked(self) -> str:
        """Return the text with spaces for its comments, strings and preprocessor lines."""
        code = "".join(_spaces(text) if kind else text for kind, text in self._parts())
        return _DIRECTIVE.sub(lambda match: _spaces(match[0]), code)

    def bare(self) -> str:
        """Return the text without comments, and without white space outside of strings."""
        kept = (part for part in self._parts() if part[0] != "comment")
        return "".join(text if kind else "".join(text.split()) for kind, text in kept)

    def functions(self) -> Iterator[Function]:
        """Yield the functions of Go or Rust that are not inside another."""
        ends: list[tuple[Node | None, Node | None]]  # Each function's name, and what ends it.
        ends = [(node.child_by_field_name("name"), node) for node in self._nodes["function"]]
        ends += [(name, _body_after(name)) for name in self._nodes["name_in_macro"]]
        spans = ((*name.byte_range, last.end_byte) for name, last in ends if name and last)
        done = 0
        for start, name_end, end in sorted(spans):
            if start >= done:
                yield Function(self._text[start:name_end], start, done := end)

    def _parts(self) -> Iterator[tuple[str | None, str]]:
        """Yield the whole text in parts, each a "comment", a "literal" or neither."""
        kinds, done = ("comment", "literal"), 0
        spans = ((*node.byte_range, kind) for kind in kinds for node in self._nodes[kind])
        for start, end, kind in sorted(spans):
            if start >= done:
                yield None, self._text[done:start]
                yield kind, self._text[start : (done := end)]
        yield None, self._text[done:]


@lru_cache(maxsize=16)
def parsed(file: str, text: str) -> Syntax:
    return Syntax(file, text)


def _spaces(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


@cache
def _grammar(name: str) -> tuple[Language, Query]:
    language = Language(import_module(f"tree_sitter_{name}").language())
    return language, Query(language, _QUERIES[name])


def _body_after(name: Node) -> Node | None:
    """Return the block of a function in a Rust macro, whose content the grammar leaves unparsed."""
    node = name.next_sibling
    while node and node.type != ";":
        if node.type == "token_tree" and node.children[0].type == "{":
            return node
        node = node.next_sibling
    return None
