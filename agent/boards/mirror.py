"""A revision's built tree on a target, with the libraries that its programs load."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from benchfleet.agent.boards import libraries
from benchfleet.agent.boards.board import Board
from benchfleet.agent.boards.libraries import OF_THE_LOADER, Linked
from benchfleet.agent.boards.store import Content, Entry, Symlink
from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.errors import BenchfleetError
from benchfleet.agent.workers import start

EMULATING = "BENCHFLEET_EMULATING"  # The file that each emulated program creates.
QEMU_OPTIONS = "BENCHFLEET_QEMU"
WORKERS = Path(start.__file__).resolve().parent
# What a tool keeps for itself. Any other file may be a benchmark's input, whatever its name.
_OF_TOOLS = re.compile(r"\.git|CMakeFiles|__pycache__")
_OF_CARGO = re.compile(r"\.fingerprint|incremental|.*\.(o|a|d|rlib|rmeta)")  # In its own folder.


class Mirror:
    def __init__(self, board: Board, tree: Tree) -> None:
        self._board, self._tree, self._home = board, tree, tree.folder.parent
        self.home = f"{board.work}/{self._home.name}"
        self.workers = f"{board.work}/workers"
        self._is_placed = False

    def there(self, text: str) -> str:
        """Return a text with the target's paths in place of this host's."""
        return text.replace(str(self._home), self.home).replace(str(WORKERS), self.workers)

    def here(self, text: str) -> str:
        return text.replace(self.home, str(self._home)).replace(self.workers, str(WORKERS))

    def place(self, *folders: Path) -> None:
        """See that the target has the tree, which must be built, and some empty folders."""
        entries: dict[str, Entry] = {self.there(str(folder)): None for folder in folders}
        self._board.store.place(entries if self._is_placed else entries | self._entries())
        self._is_placed = True

    def place_workers(self) -> None:
        files = {f"{self.workers}/{file.name}": file for file in WORKERS.glob("*.py")}
        self._board.store.place(
            {
                path: Content.of(file, is_program=False, is_shared=True)
                for path, file in files.items()
            }
        )

    def place_library(self, source: Path) -> str:
        """Compile one of benchfleet's own libraries for the target, and return its path there."""
        library = self._board.arch.compiled(self._board.cache, [source], "-shared", "-fPIC")
        path = f"{self._board.work}/preloaded/{source.stem}.so"
        self._board.store.place({path: Content.of(library, is_program=True)})
        return path

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        """Return a program's variables, less those that are only this host's."""
        tree = self._tree
        declared = {*tree.recipe.env, *(name for suite in tree.recipe.suites for name in suite.env)}
        of_host = tree.environment({})
        kept = {
            name: self.there(value)
            for name, value in given.items()
            if name in declared or (value != of_host.get(name) and name != "PATH")
        }
        if not self._board.emulator:  # There, each program's script adds the folder.
            folders = kept.get("LD_LIBRARY_PATH"), f"{self.home}/libraries"
            kept["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        return {"PWD": self.there(str(tree.folder)), "PYTHON": "python3", **kept}

    def _entries(self) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for path in self._paths:
            if path.is_symlink():
                entries[self.there(str(path))] = Symlink(self.there(str(path.readlink())))
            elif path.is_dir():
                entries[self.there(str(path))] = None
            elif path.is_file():
                entries |= self._of_file(path)
        return entries | self._libraries()

    @cached_property
    def _paths(self) -> list[Path]:
        sources = {self._tree.folder / name for name in self._tree.snapshot_files()}

        def walk(folder: Path, left_out: re.Pattern[str]) -> Iterator[Path]:
            left_out = _OF_CARGO if (folder / ".rustc_info.json").exists() else left_out
            for path in folder.iterdir():
                if path in sources or not left_out.fullmatch(path.name):
                    yield path
                    if path.is_dir() and not path.is_symlink():
                        yield from walk(path, left_out)

        return [self._tree.folder, *walk(self._tree.folder, _OF_TOOLS)]

    @cached_property
    def _linked(self) -> dict[Path, Linked]:
        files = (path for path in self._paths if path.is_file() and not path.is_symlink())
        return {path: needs for path in files if (needs := libraries.linked(path))}

    @cached_property
    def _lacking_loaders(self) -> set[str]:
        loaders = {needs.loader for needs in self._linked.values() if needs.loader}
        return {loader for loader in loaders if not self._board.has_loader(loader)}

    def _of_file(self, file: Path) -> dict[str, Entry]:
        path, needs, arch = self.there(str(file)), self._linked.get(file), self._board.arch
        is_program = os.access(file, os.X_OK)
        if not (needs and needs.is_program and is_program):
            return {path: Content.of(file, is_program=is_program)}
        if needs.machine not in arch.elf[: 1 if self._board.emulator else None]:
            built_for = needs.machine.removeprefix("EM_").lower()
            advice = f'give `build` a command for "arch={arch.name}", or let it use $CC and $CXX'
            why = f"{file.name} is built for {built_for}, and not for {arch.name}: {advice}"
            return {path: _script(f"echo {shlex.quote(why)} >&2; exit 126")}
        source: Path | bytes = file
        if needs.loader and needs.loader in self._lacking_loaders:
            source = libraries.with_loader(file, self._our_loader(needs.loader))
        program = Content.of(source, is_program=True)
        if not self._board.emulator:
            return {path: program}
        qemu, real = shlex.join(self._board.emulator.command()), f"{path}.emulated"
        ours = shlex.quote(f"{self.home}/libraries")
        line = (
            f': > "${{{EMULATING}:?a command must not clear the environment under qemu}}"; '
            f"exec {qemu} ${QEMU_OPTIONS} -E "
            f'LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}"{ours} '
            f'-0 "$0" {shlex.quote(real)} "$@"'
        )
        # The program follows, for a benchmark that reads this file as its input.
        return {path: _script(line, file.read_bytes()), real: program}

    def _our_loader(self, loader: str) -> str:
        """The path is the same for every tree, so that equal programs stay equal."""
        return f"{self._board.work}/loaders/{Path(loader).name}"

    def _libraries(self) -> dict[str, Entry]:
        """Return what the programs load. The C library is the target's own, if it has one."""
        runnable = [
            file for file, needs in self._linked.items() if needs.machine in self._board.arch.elf
        ]
        named = self._tree.environment({}).get("LD_LIBRARY_PATH", "").split(os.pathsep)
        folders = [
            self._tree.folder / name for name in named if name
        ] + self._board.arch.library_folders()
        loaders = {Path(loader).name: self._our_loader(loader) for loader in self._lacking_loaders}
        contents: dict[str, Content] = {}
        for user in sorted(runnable, key=lambda file: not self._linked[file].is_program):
            for name, file in libraries.needed_by(user, folders).items():
                content = Content.of(file, is_program=True, is_shared=True)
                is_built = file.resolve().is_relative_to(self._tree.folder)
                if contents.setdefault(name, content).name != content.name and is_built:
                    raise BenchfleetError(
                        f"the build has two libraries named {name}: link one statically"
                    )
        wanted = (name for name in contents if loaders or not OF_THE_LOADER.fullmatch(name))
        entries: dict[str, Entry] = {
            f"{self.home}/libraries/{name}": contents[name] for name in wanted
        }
        return entries | {
            path: contents[name] for name, path in loaders.items() if name in contents
        }


def _script(line: str, rest: bytes = b"") -> Content:
    return Content.of(f"#!/bin/sh\n{line}\n".encode() + rest, is_program=True)
