"""Parses one Python file: which functions it defines, and which statements set each name."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

EVERY_TEST = "pytestmark"  # The key of the statements that apply to every test of a scope.

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = dict[str, list[ast.AST]]  # A file's or a class's statements, under each name that they set.


@dataclass(frozen=True)
class Definition:
    """A Definition is a function at the top of a file, or a method of a class there."""

    name: str
    owner: str  # Its class, as in "Outer.Inner". It is empty for a function.
    arguments: tuple[str, ...]
    decorations: frozenset[str]  # The names in the decorators and marks that apply to it.
    used: bool  # The file refers to it, or it is a fixture.
    conditional: bool  # It stands under an `if`, a `try` or the like.
    count: int  # Above 1, a later definition of that name replaces an earlier one.


class Module:
    """A Module is one parsed file. It is empty if this interpreter cannot parse its syntax."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, path.read_bytes()
        try:
            self.body, self.parsed = ast.parse(self.text).body, True
        except (SyntaxError, ValueError, RecursionError):
            self.body, self.parsed = [], False

    @cached_property
    def _members(self) -> list[tuple[str, ast.stmt, bool]]:
        return list(_members(self.body, "", conditional=False))

    @cached_property
    def scopes(self) -> dict[str, Scope]:
        """The scope of each class, by its dotted name, and the file's own under ""."""
        scopes = defaultdict[str, Scope](lambda: defaultdict(list), {"": defaultdict(list)})
        for owner, statement, _ in self._members:
            scope = scopes[owner]
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for name, single in _one_by_one(statement):  # Then adding a name is no edit.
                    scope[name].append(single)
            elif isinstance(statement, Function) and "autouse=True" in _decorators(statement):
                scope[EVERY_TEST].append(statement)
            else:
                for name in _names_set(statement):
                    scope[name].append(statement)
            if isinstance(statement, ast.ClassDef):
                scopes[_dotted(owner, statement.name)][EVERY_TEST] += statement.decorator_list
        return dict(scopes)

    def definitions(self) -> list[Definition]:
        functions = [
            (owner, node, conditional)
            for owner, node, conditional in self._members
            if isinstance(node, Function)
        ]
        counts = Counter(
            (owner, node.name) for owner, node, conditional in functions if not conditional
        )
        referred, found = {name for node in self.body for name in names_used(node)}, {}
        for owner, function, _ in functions:
            key, given = (owner, function.name), (*function.args.args, *function.args.kwonlyargs)
            marks = [mark for scope in (owner, "") for mark in self._marks(scope)]
            found[key] = Definition(
                function.name,
                owner,
                arguments=tuple(argument.arg for argument in given),
                decorations=frozenset(
                    name for node in (*function.decorator_list, *marks) for name in names_used(node)
                ),
                used=function.name in referred or "fixture" in _decorators(function),
                conditional=not counts[key],
                count=counts[key],
            )
        return list(found.values())

    def bases(self) -> dict[str, set[str]]:
        """Return the names in the list of bases of each class."""
        return {
            _dotted(owner, node.name): {name for base in node.bases for name in names_used(base)}
            for owner, node, _ in self._members
            if isinstance(node, ast.ClassDef)
        }

    def _marks(self, owner: str) -> list[ast.AST]:
        statements = self.scopes[owner].get(EVERY_TEST, ())
        return [node for node in statements if not isinstance(node, Function)]


def names_used(statement: ast.AST) -> Iterator[str]:
    """Yield every name in a statement. An argument's name may be a fixture's."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.name


def _members(
    body: Sequence[ast.AST], owner: str, *, conditional: bool
) -> Iterator[tuple[str, ast.stmt, bool]]:
    """Yield each statement with its class, and whether it is conditional.

    A block that defines functions or classes is taken apart, so that each of them stands alone.
    """
    for node in body:
        defines = (isinstance(inner, Function | ast.ClassDef) for inner in ast.walk(node))
        if not isinstance(node, Function | ast.ClassDef) and any(defines):
            yield from _members(list(ast.iter_child_nodes(node)), owner, conditional=True)
        elif isinstance(node, ast.stmt):
            yield owner, node, conditional
        if isinstance(node, ast.ClassDef):
            yield from _members(node.body, _dotted(owner, node.name), conditional=conditional)


def _dotted(owner: str, name: str) -> str:
    return f"{owner}.{name}" if owner else name


def _decorators(function: Function) -> str:
    return " ".join(map(ast.unparse, function.decorator_list))


def _one_by_one(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, ast.AST]]:
    """Yield each name that an import sets, with an import of that name alone."""
    for alias in statement.names:
        name = (alias.asname or alias.name).partition(".")[0]
        if isinstance(statement, ast.Import):
            yield name, ast.Import([alias])
        else:
            yield name, ast.ImportFrom(statement.module, [alias], statement.level)


def _names_set(statement: ast.stmt) -> set[str]:
    """Return the names that a statement defines, or may change, as `DATA.sort()` does."""
    if isinstance(statement, Function | ast.ClassDef):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Attribute | ast.Subscript):  # As in `bench.params = …`.
                node = node.value
            names |= {node.id} if isinstance(node, ast.Name) else set()
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        names.update(names_used(statement.value.func))
    return names
