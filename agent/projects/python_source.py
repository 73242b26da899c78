"""Reads a suite's Python files: which functions they define, and what code each one uses."""

import ast
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

_EVERY_TEST = "pytestmark"  # The key of the statements that apply to every test of a file.
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Definition:
    """A Definition is a function at the top of a file, or a method of a class there."""

    name: str
    owner: str | None  # Its class.
    arguments: tuple[str, ...]
    used: bool  # The file refers to it, or it is a fixture.
    count: int  # Above 1, a later definition of that name replaces an earlier one.


class Module:
    """A Module is one parsed file. It is empty if this interpreter cannot parse its syntax."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, path.read_bytes()
        try:
            self.body = ast.parse(self.text).body
        except (SyntaxError, ValueError, RecursionError):
            self.body = []

    def definitions(self) -> list[Definition]:
        scopes = [(None, self.body), *((node.name, node.body) for node in self._classes)]
        found, referred = {}, {name for node in self.body for name in _names_used(node)}
        for owner, body in scopes:
            functions = [node for node in body if isinstance(node, _Function)]
            counts = Counter(function.name for function in functions)
            for function in functions:
                given = (*function.args.args, *function.args.kwonlyargs)
                names = tuple(argument.arg for argument in given)
                used = function.name in referred or "fixture" in _decorators(function)
                count = counts[function.name]
                found[owner, function.name] = Definition(function.name, owner, names, used, count)
        return list(found.values())

    @property
    def _classes(self) -> list[ast.ClassDef]:
        found = [node for node in self.body if isinstance(node, ast.ClassDef)]
        for outer in found:  # The list grows by the nested ones.
            found += [node for node in outer.body if isinstance(node, ast.ClassDef)]
        return found

    @cached_property
    def statements(self) -> dict[str, list[ast.AST]]:
        """Return the statements at the top of the file, under each name that they may set."""
        found: dict[str, list[ast.AST]] = defaultdict(list)
        for statement in self.body:
            if isinstance(statement, ast.ImportFrom):  # Each name apart: adding one is no edit.
                for alias in statement.names:
                    single = ast.ImportFrom(statement.module, [alias], statement.level)
                    found[alias.asname or alias.name].append(single)
            elif isinstance(statement, _Function) and "autouse=True" in _decorators(statement):
                found[_EVERY_TEST].append(statement)
            else:
                for name in _names_set(statement):
                    found[name].append(statement)
        return found


class SuiteSources:
    """This reads one suite's Python files in one tree. `folder` holds its helpers and data."""

    def __init__(self, tree: Path, folder: Path) -> None:
        self._tree, self._folder = tree, folder
        self._module_at = cache(Module)
        self.fingerprints = cache(self._fingerprints)
        self._digest_of = cache(lambda path: digest(path.read_bytes()))

    def module(self, file: str | Path) -> Module:
        return self._module_at(self._tree / file)

    def _fingerprints(self, file: str, function: str) -> dict[str, str]:
        """Return, by file, a hash of a benchmark's own code, and of its helpers and data.

        Comments, docstrings, layout and the file's other benchmarks leave it alone.
        """
        if not (self._tree / file).is_file():
            return {}
        start = self.module(file)
        namesakes = (found for found in start.definitions() if found.name == function)
        owners = [method.owner for method in namesakes if method.owner]
        if not (owners or function in start.statements):  # It is made at run time.
            return {self._label(start.path): digest(start.text)}
        conftests = (folder / "conftest.py" for folder in start.path.parents)
        modules = [start, *(self.module(path) for path in conftests if self._is_in_tree(path))]
        used: dict[Path, dict[int, ast.AST]] = defaultdict(dict)
        names, data, size = {function, _EVERY_TEST, *owners}, set[Path](), None
        while size != (size := (len(names), len(modules))):
            for module in list(modules):
                for name in names & module.statements.keys():
                    for statement in module.statements[name]:
                        if id(statement) in used[module.path]:
                            continue
                        used[module.path][id(statement)] = statement
                        names.update(_names_used(statement))
                        helpers = map(self.module, self._helpers(statement, module))
                        modules += [helper for helper in helpers if helper not in modules]
                        data.update(self._data(statement))
        code = {path: sorted(map(_code_of, own.values())) for path, own in used.items()}
        found = {self._label(path): digest("\n".join(code[path]).encode()) for path in code}
        return found | {self._label(path): self._digest_of(path) for path in data}

    def _is_in_tree(self, path: Path) -> bool:
        return path.is_relative_to(self._tree) and path.is_file()

    def _label(self, path: Path) -> str:
        return str(path.relative_to(self._tree) if self._is_in_tree(path) else path.name)

    def _helpers(self, statement: ast.AST, module: Module) -> Iterator[Path]:
        """Yield the files beside a module that a statement imports, unless they are the project."""
        if module.path.parent == self._tree or not module.path.is_relative_to(self._folder):
            return
        for node in ast.walk(statement):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = getattr(node, "module", None) or ""
                named = [package, *(f"{package}.{alias.name}".strip(".") for alias in node.names)]
                for name in filter(None, named):
                    parts = name.split(".")  # It may begin with the suite's own package.
                    for start in range(len(parts)):
                        base = module.path.parent.joinpath(*parts[start:])
                        candidates = base.with_suffix(".py"), base / "__init__.py"
                        yield from filter(self._is_in_tree, candidates)

    def _data(self, statement: ast.AST) -> Iterator[Path]:
        """Yield the suite's data files that a statement names, or whose folder it names."""
        for node in ast.walk(statement):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                parts = [part for part in node.value.split("/") if part and "*" not in part]
                yield from self._data_files.get(parts[-1], ()) if parts else ()

    @cached_property
    def _data_files(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        for path in self._folder.rglob("*.*") if self._folder != self._tree else ():
            if path.suffix not in (".py", ".pyc", ".so") and path.is_file():
                for part in path.relative_to(self._folder).parts:
                    found[part].append(path)
        return found


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _decorators(function: _Function) -> str:
    return " ".join(map(ast.unparse, function.decorator_list))


def _names_set(statement: ast.stmt) -> Sequence[str]:
    """Return the names that a statement defines, or may change, as `DATA.sort()` does."""
    if isinstance(statement, _Function | ast.ClassDef):
        return [statement.name]
    names = []
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
        elif isinstance(node, ast.alias):
            names.append((node.asname or node.name).partition(".")[0])
        elif isinstance(node, _Function):
            names.append(node.name)
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        names += list(_names_used(statement.value.func))
    return names


def _names_used(statement: ast.AST) -> Iterator[str]:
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


def _code_of(statement: ast.AST) -> str:
    for node in ast.walk(statement):
        if isinstance(node, _Function | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(statement)
