"""Finds the code that each benchmark of a Python suite consists of, and hashes it."""

import ast
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from benchfleet.agent.projects.python_module import EVERY_TEST, Function, Module, Scope, names_used
from benchfleet.agent.workers.places import Place

# What pytest or asv uses of a class or a file, though no benchmark mentions it.
_IMPLICIT = re.compile(
    r"(setup|teardown)_?(cache|method|class|module|function)?|params|timer|unit|__init__|\*"
    rf"|{EVERY_TEST}|pytest_generate_tests",
    re.IGNORECASE,
)
_NAMING = ("benchmark_name", "pretty_name")  # asv's attributes that only name a benchmark.
_LISTING = re.compile(r"(pytest\.)?mark\.(?!usefixtures)|(\w+\.)?(params|param_names) = ")


class Code(NamedTuple):
    """Hashes of a benchmark's code.

    Its name, comments, docstrings, layout and the other benchmarks leave them alone.
    """

    sources: Mapping[str, str]  # By file: of its own code, and of its helpers and data.
    definition: str = ""  # Of its function, and what it uses of its class, less its marks.

    def body(self, parameters: str) -> str:
        """Return the hash by which a case is recognised under another name."""
        return self.definition and digest(f"{self.definition} {parameters}".encode())


class SuiteSources:
    """This reads one suite's Python files in one tree. `folder` holds its helpers and data."""

    def __init__(self, tree: Path, folder: Path) -> None:
        self._tree, self._folder = tree, folder
        self._module_at, self._code_at = cache(Module), cache(self._read_code)
        self._digest_of = cache(lambda path: digest(path.read_bytes()))

    def module(self, file: str | Path) -> Module:
        return self._module_at(self._tree / file)

    def code(self, places: Iterable[Sequence[str]]) -> Code:
        """Return the hashes of the benchmark that a worker found in these places."""
        return self._code_at(tuple(Place(*place) for place in places))

    def _read_code(self, given: tuple[Place, ...]) -> Code:
        places = [place for place in given if self._belongs(place, given[-1])]
        if not places:
            return Code({})
        scopes = [(self.module(place.file), self._scope(place)) for place in places]
        defining = [
            (module, statement)
            for (module, scope), place in zip(scopes, places, strict=True)
            for statement in scope.get(place.name, ())
            if not _only_names(statement)
        ]
        if not defining:  # It is made at run time.
            return Code({self._label(scopes[-1][0].path): digest(scopes[-1][0].text)})
        aliases = {name for place in places for name in (place.name, *place.owner.split("."))}
        classes = [scope for scope, place in zip(scopes, places, strict=True) if place.owner]
        in_classes = self._used(defining, classes, aliases, follow_imports=False)
        definition = _digest_of_code(_without_listings(in_classes), aliases)
        conftests = (folder / "conftest.py" for folder in scopes[-1][0].path.parents)
        modules = [module for module, _ in scopes]
        modules += map(self.module, filter(self._is_in_tree, conftests))
        everywhere = [*classes, *((module, module.scopes[""]) for module in modules)]
        used = self._used(defining, everywhere, aliases, follow_imports=True)
        by_file = defaultdict(list)
        for statement, module in used.items():
            by_file[self._label(module.path)].append(statement)
        sources = {file: _digest_of_code(code, aliases) for file, code in by_file.items()}
        data = {path for statement in used for path in self._data(statement)}
        sources |= {self._label(path): self._digest_of(path) for path in data}
        return Code(sources, definition)

    def _belongs(self, place: Place, listed_in: Place) -> bool:
        """Return whether a place is the benchmark's, and not the code that it measures."""
        path = self._tree / place.file
        in_suite = place.owner or place == listed_in or path.is_relative_to(self._folder)
        return bool(in_suite) and self._is_in_tree(path) and "-packages/" not in place.file

    def _scope(self, place: Place) -> Scope:
        return self.module(place.file).scopes.get(place.owner, {})

    def _used(
        self,
        start: Sequence[tuple[Module, ast.AST]],
        given: Sequence[tuple[Module, Scope]],
        aliases: set[str],
        *,
        follow_imports: bool,
    ) -> dict[ast.AST, Module]:
        """Return some statements and all that they use of the scopes, each with its file."""
        scopes = {id(scope): (module, scope) for module, scope in given}
        names = {name for _, scope in given for name in scope if _IMPLICIT.fullmatch(name)}
        used, due = dict[ast.AST, Module](), list(start)
        while due:
            for module, statement in due:
                used[statement] = module
                names.update(names_used(statement))
                if follow_imports:
                    for helper in map(self.module, self._helpers(statement, module)):
                        scopes[id(helper.scopes[""])] = helper, helper.scopes[""]
            due = [
                (module, statement)
                for module, scope in scopes.values()
                for name in (names - aliases) & scope.keys()
                for statement in scope[name]
                if statement not in used
            ]
        return used

    def _is_in_tree(self, path: Path) -> bool:
        return path.is_relative_to(self._tree) and path.is_file()

    def _label(self, path: Path) -> str:
        return str(path.relative_to(self._tree))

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


def _only_names(statement: ast.AST) -> bool:
    """Return whether a statement only gives a name to a benchmark that is defined elsewhere."""
    targets = statement.targets if isinstance(statement, ast.Assign) else ()
    naming = any(getattr(target, "attr", None) in _NAMING for target in targets)
    return naming or isinstance(statement, ast.ImportFrom)


def _without_listings(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield code without its marks and lists of values, since a case has only its own values."""
    for statement in statements:
        if isinstance(statement, Function):
            bare = copy(statement)
            bare.decorator_list = list(filterfalse(_is_listing, statement.decorator_list))
            yield bare
        elif not _is_listing(statement):
            yield statement


def _is_listing(node: ast.AST) -> bool:
    """Return whether code is a mark or a list of parameters, made of nothing but constants."""
    names = (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
    return len(list(names)) == 1 and bool(_LISTING.match(ast.unparse(node)))


def _digest_of_code(statements: Iterable[ast.AST], aliases: set[str]) -> str:
    """Return a hash of code, in which the benchmark's own names count for nothing."""
    texts = (_code_of(statement, aliases) for statement in statements)
    return digest("\n".join(sorted(texts)).encode())


def _code_of(statement: ast.AST, aliases: set[str]) -> str:
    for node in ast.walk(statement):
        if isinstance(node, Function | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    if isinstance(statement, Function) and statement.name in aliases:
        statement = copy(statement)
        statement.name, statement.args = "", copy(statement.args)
        # A function may have become a method.
        statement.args.args = [given for given in statement.args.args if given.arg != "self"]
    text = ast.dump(statement)
    for alias in aliases:
        text = text.replace(f"Name(id={alias!r},", "Name(")
    return text
