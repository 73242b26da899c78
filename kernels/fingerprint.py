"""The version of the kernels: a hash of their code, without comments, docstrings or layout."""

import ast
import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

# These files, and each suite's `SUITE = ...`, only list and select cases, or hash the rest.
UNHASHED_FILES = ("catalog.py", "fingerprint.py")
# A line comment; a block comment's start; a word, with its $names; an operator; any other sign.
_WGSL_TOKEN = re.compile(r"//.*|/\*|(?:\$\{\w+\}|[\w$])+|([-+&|<>])\1=?|[-+*/%&|^<>=!]=|\S")
_WGSL_COMMENT_EDGE = re.compile(r"/\*|\*/")


@cache
def fingerprint(folder: Path = Path(__file__).parent) -> str:
    """Return a hash of the code in `folder` that is the same under every supported Python.

    It keys the compile cache too, since Numba does not notice a change in an imported file.
    """
    digest = hashlib.sha256()
    for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*")):
        hidden = "/." in f"/{name}"  # Such as an editor's lock file.
        if name.endswith((".py", ".wgsl")) and name not in UNHASHED_FILES and not hidden:
            normalize = _normalize_python if name.endswith(".py") else _normalize_wgsl
            digest.update(f"{name}\n{normalize((folder / name).read_bytes())}\n".encode())
    return digest.hexdigest()[:12]


def _normalize_python(source: bytes) -> str:
    try:
        return _normalize_node(ast.parse(source))
    except (SyntaxError, ValueError):
        return source.hex()  # The probe goes on: only the cases that import this file fail.


def _normalize_node(node: Any) -> str:
    """Return a syntax tree as text which, unlike `ast.dump`, no Python version changes."""
    kind = type(node)
    if kind is list:
        return ",".join(filter(None, map(_normalize_node, node)))
    if kind is ast.Constant:
        return f"(Constant {node.value!a})"
    if kind is ast.JoinedStr:  # Versions cut an f-string's text differently, so take it by letter.
        runs = (str(part.value) if type(part) is ast.Constant else [part] for part in node.values)
        return f"JoinedStr({_normalize_node([piece for run in runs for piece in run])})"
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.stmt) and _is_unhashed(node):
        return ""
    text = kind.__name__
    for name in node._fields:  # Empty ones are left out, since a newer Python adds some.
        if (value := getattr(node, name)) is not None and (field := _normalize_node(value)):
            text += f" {name}={field}"
    return f"({text})"


def _is_unhashed(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant()) | ast.Pass() | ast.Assign([ast.Name("SUITE")]):
            return True
    return False


def _normalize_wgsl(source: bytes) -> str:
    """Return a shader's tokens without comments, which can nest, and without trailing commas."""
    text, tokens, depth, position = source.decode(errors="replace"), [], 0, 0
    while match := (_WGSL_COMMENT_EDGE if depth else _WGSL_TOKEN).search(text, position):
        token, position = match[0], match.end()
        if depth or token == "/*":
            depth += 1 if token == "/*" else -1
        elif not token.startswith("//"):
            tokens.append(token)
    return re.sub(r", (?=[)}])", "", " ".join(tokens))
