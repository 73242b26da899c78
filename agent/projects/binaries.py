"""The programs and libraries that a revision's build made, and how two revisions' differ."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from benchfleet.agent.builds.tree import Tree
from benchfleet.agent.projects.native_source import file_digest

_ELF = b"\x7fELF"
_MAGIC = (_ELF, b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # Also Mach-O, plain and universal.
_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib)")


def is_binary(file: Path, magic: Sequence[bytes] = _MAGIC) -> bool:
    if not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as content:
        return content.read(4) in magic


def is_elf(file: Path) -> bool:
    return is_binary(file, [_ELF])


def is_linked_elf(file: Path) -> bool:
    """Return whether a file is an ELF program or library, and not an object or anything else."""
    with suppress(ELFError), file.open("rb") as stream:
        return ELFFile(stream)["e_type"] in ("ET_EXEC", "ET_DYN")
    return False


def executables(tree: Tree) -> list[Path]:
    return [file for file in _files(tree) if os.access(file, os.X_OK) and is_binary(file)]


def libraries(tree: Tree) -> list[Path]:
    """Return the shared libraries in a tree. Any of its programs may load them."""
    return [file for file in _files(tree) if _LIBRARY.fullmatch(file.name) and is_binary(file)]


def _files(tree: Tree) -> Iterator[Path]:
    paths = (Path(folder, name) for folder, _, names in os.walk(tree.folder) for name in names)
    return (path for path in paths if not path.is_symlink())


def differing(
    trees: Sequence[Tree], programs: Sequence[Sequence[Path]]
) -> tuple[list[Path], list[Path]]:
    """Return those of base's programs that head does not have under any name, and the reverse."""
    shared = {*map(_identity, programs[0])} & {*map(_identity, programs[1])}  # As uv links them.
    base, head = (
        {hash(loaded(file, tree)): file for file in files if _identity(file) not in shared}
        for tree, files in zip(trees, programs, strict=True)
    )
    return [base[key] for key in base.keys() - head], [head[key] for key in head.keys() - base]


def _identity(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino


def loaded(file: Path, tree: Tree) -> bytes:
    """Return what is loaded of a program, without its build's id and the tree's path."""
    content = file.read_bytes()
    with file.open("rb") as stream:
        try:
            kept = [
                content[section["sh_offset"] : section["sh_offset"] + section["sh_size"]]
                for section in ELFFile(stream).iter_sections()
                if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
                if section["sh_type"] not in ("SHT_NOTE", "SHT_NOBITS")
            ]
        except ELFError:
            kept = []
    return (b"".join(kept) or content).replace(os.fsencode(tree.folder), b"")


def edited_sources(base: Tree, head: Tree, suffixes: Iterable[str]) -> list[str]:
    """Return the source files that both revisions have, and whose code differs."""
    files = {*base.snapshot_files()} & {*head.snapshot_files()}

    def is_edited(file: str) -> bool:
        old, new = (tree.folder / file for tree in (base, head))
        if not (old.is_file() and new.is_file()):
            return old.is_file() != new.is_file()
        return old.read_bytes() != new.read_bytes() and file_digest(old) != file_digest(new)

    return sorted(file for file in files if file.endswith(tuple(suffixes)) and is_edited(file))
