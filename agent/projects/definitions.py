"""Finds where a source file defines its functions: in Python, and in languages with braces."""

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from benchfleet.agent.projects.syntax import parsed

BRACED = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".h", ".hh", ".hpp", ".hxx", ".rs", ".go")

_BEFORE_BRACKET = re.compile(r"(operator\s*(?:\(\)|[^\w\s(]+)|~?\w+)\s*(?:<[^<>()]*>\s*)?\(")
_NO_NAME = re.compile(r"__attribute__|__declspec|alignas|decltype|noexcept|requires|throw")
_TOKEN = re.compile(r"^\}|[][(){};]", re.MULTILINE)


class Definition(NamedTuple):
    name: str  # With its classes in Python; elsewhere, the last part alone.
    first: int  # Lines, counted from 1.
    last: int


def definitions(file: str, text: str) -> list[Definition]:
    """Return a file's functions, outer ones first. Only Python's nested ones are found."""
    if file.endswith((".rs", ".go")):
        return list(_by_grammar(file, text))
    if file.endswith(BRACED):
        return list(_by_braces(parsed(file, text).blanked()))
    try:
        return list(_python(ast.parse(text), ""))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _python(node: ast.AST, owner: str) -> Iterator[Definition]:
    for child in ast.iter_child_nodes(node):
        inner = owner
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            inner = f"{owner}{child.name}."
            if not isinstance(child, ast.ClassDef):
                first = min(part.lineno for part in (child, *child.decorator_list))
                yield Definition(inner[:-1], first, child.end_lineno or first)
        yield from _python(child, inner)


def _by_grammar(file: str, text: str) -> Iterator[Definition]:
    breaks = [found.start() for found in re.finditer("\n", text)]
    for name, start, end in parsed(file, text).functions():
        yield Definition(name, bisect_left(breaks, start) + 1, bisect_left(breaks, end - 1) + 1)


def _by_braces(code: str) -> Iterator[Definition]:
    """Find the functions of C or C++ in code that has no comments or strings.

    A grammar cannot do that. It sees no function in TEST_CASE("name") { }, and after a macro
    without a semicolon, or an #if with a brace in each branch, it loses those that follow.
    """
    head = brackets = depth = counted = 0  # `head` is where the present declaration began.
    line, name, first = 1, "", 0
    for token in _TOKEN.finditer(code):
        mark, at = token[0], token.start()
        line, counted = line + code.count("\n", counted, at), at
        if depth:
            depth += {"{": 1, "}": -1}.get(mark, 0)
            # Both branches of an #if may open a brace, so one in the first column ends a function.
            if not depth or (mark == "}" and code[at - 1] == "\n"):
                yield Definition(name, first, line)
                head, depth = at + 1, 0
        elif mark in "()[]":
            brackets = max(0, brackets + (1 if mark in "([" else -1))
        elif not brackets:
            if mark == "{" and (found := _function_name(code[head:at])):
                name, depth = found[1], 1
                first = line - code.count("\n", head + found.start(1), at)
            head = at + 1


def _function_name(head: str) -> re.Match[str] | None:
    """Return the name of the function whose body follows this text, if one does."""
    if re.search(r"\b(namespace|class|struct|enum|union)\b[^()]*$|[^=]=\s*$", head):
        return None
    head = re.split(r"(?<=\))[\s\w]*:(?!:)", head)[0]  # A constructor's initialisers follow.
    names = [
        match
        for match in _BEFORE_BRACKET.finditer(head)
        if not (_NO_NAME.fullmatch(match[1]) or _is_in_brackets(head[: match.start()]))
    ]
    # A name in capitals is a macro around the return type, unless there is no other.
    return next((match for match in names if not match[1].isupper()), names[0] if names else None)


def _is_in_brackets(before: str) -> bool:
    """Return whether what follows this text is, as `target` is in an attribute."""
    return before.count("(") + before.count("[") > before.count(")") + before.count("]")
