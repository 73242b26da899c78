"""What differs between two built revisions, and whether a case that has just run used any of it.

A file's access time shows that it was read, by whatever language or process.
"""

import ast
import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.projects import binaries
from benchfleet.agent.projects.config import FILE

# What is in these follows from other files, or only describes them.
_DERIVED = ("__pycache__", ".git", ".dist-info", ".egg-info")
_PLAIN_DECORATORS = {"property", "staticmethod", "classmethod"}


class Unsure(Exception):
    """No case can be left out, for this reason."""


class Changes:
    def __init__(self, base: Tree, head: Tree) -> None:
        old, new = (tree.folder for tree in (base, head))
        for gone in (file.relative_to(old) for file in _files(old)):  # Built ones count too.
            if not os.path.lexists(new / gone):
                raise Unsure(f"{gone} is gone, and any case may miss it")
        if (base.recipe.env, base.recipe.install) != (head.recipe.env, head.recipe.install):
            raise Unsure(f"the sides differ in the env or install of {FILE}")
        self._trees = base, head
        self._base, self._head, self._resolve = base.folder, head.folder, cache(os.path.realpath)
        self.files = [file for file in _files(head.folder) if self._differs(file)]
        if link := next((file for file in self.files if file.is_symlink()), None):
            raise Unsure(f"the link {link.relative_to(head.folder)} has changed")
        self._python = {str(file) for file in self.files if file.suffix == ".py"}
        self._at_import = set(filter(self._changes_on_import, self._python))
        _check_access_times(head.scratch / "access-time")

    def _on_base(self, file: Path) -> Path:
        return self._base / file.relative_to(self._head)

    def _differs(self, file: Path) -> bool:
        old, homes = self._on_base(file), (bytes(self._base), bytes(self._head))
        if file.is_symlink() or old.is_symlink():
            both = file.is_symlink() and old.is_symlink()
            return not both or bytes(old.readlink()).replace(*homes) != bytes(file.readlink())
        if not (old.is_file() and file.is_file()):
            return file.is_file()
        if old.samefile(file):  # uv links both to its cache.
            return False
        return _effective(old, self._trees[0]) != _effective(file, self._trees[1])

    def _changes_on_import(self, file: str) -> bool:
        """Return whether a Python file differs in more than the bodies of its plain functions."""
        try:
            return _outline(self._on_base(Path(file))) != _outline(Path(file))
        except (OSError, SyntaxError, ValueError, RecursionError):
            return True

    def _watched(self, *, but_python: bool = False) -> Iterator[Path]:
        for file in self.files:
            if file.suffix != ".py":
                yield file
            elif not but_python:  # Python may read just the compiled form.
                yield from (file, *file.parent.glob(f"__pycache__/{file.stem}.*.pyc"))

    def forget_reads(self) -> None:
        for file in filter(Path.exists, self._watched()):
            _forget_read(file)

    def was_read(self, *, but_python: bool = False) -> bool:
        """Return whether any changed file was read, or removed, since reads were forgotten."""
        watched = self._watched(but_python=but_python)
        return any(not file.exists() or file.stat().st_atime for file in watched)

    def was_opened(self, files: Sequence[str]) -> bool:
        return not self._python.isdisjoint(files)

    def in_python(self, imported: Sequence[str], ran: Sequence[str]) -> bool:
        """Return whether a change lies in a file whose functions ran, or in what an import runs."""
        on_import = not self._at_import.isdisjoint(map(self._resolve, imported))
        return on_import or not self._python.isdisjoint(map(self._resolve, ran))


def _files(top: Path) -> Iterator[Path]:
    for folder, inner, names in os.walk(top):
        inner[:] = [name for name in inner if not name.endswith(_DERIVED)]
        links = (name for name in inner if Path(folder, name).is_symlink())
        yield from (Path(folder, name) for name in (*names, *links))


def _forget_read(file: Path) -> None:
    os.utime(file, ns=(0, file.stat().st_mtime_ns))


def _check_access_times(probe: Path) -> None:
    probe.write_text("text")
    _forget_read(probe)
    probe.read_text()
    if not probe.stat().st_atime:
        raise Unsure("the file system of this node's cache does not record reads (noatime)")


def _effective(file: Path, tree: Tree) -> bytes:
    """Return a file without the tree's path; or, of an ELF program or library, what gets loaded."""
    if binaries.is_linked_elf(file):
        return binaries.loaded(file, tree)
    return file.read_bytes().replace(bytes(tree.folder), b"")


def _outline(file: Path) -> str:
    """Return a module's code without the bodies of the functions that only a call can run."""
    tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yields = any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node))
            if not yields and _PLAIN_DECORATORS.issuperset(map(ast.unparse, node.decorator_list)):
                node.body = []
    return ast.dump(tree)
