"""What an ELF program needs in order to start, and where this host has that."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

# These work only with the loader that they were built with.
OF_THE_LOADER = re.compile(r"(ld-.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)\.so.*)")


class Linked(NamedTuple):
    machine: str
    is_program: bool
    loader: str | None
    needed: tuple[str, ...]
    folders: tuple[Path, ...]  # In which it says to look for those.


def linked(file: Path) -> Linked | None:
    """Return what a program or a shared library needs; None for any other file."""
    return _linked(file, file.stat().st_ctime_ns)


@lru_cache(1 << 17)
def _linked(file: Path, changed_at: int) -> Linked | None:
    with suppress(ELFError), file.open("rb") as stream:
        if (elf := ELFFile(stream))["e_type"] in ("ET_EXEC", "ET_DYN"):
            segments: dict[str, Any] = {
                segment["p_type"]: segment for segment in elf.iter_segments()
            }
            tags = list(segments["PT_DYNAMIC"].iter_tags()) if "PT_DYNAMIC" in segments else []
            loader = segments["PT_INTERP"].get_interp_name() if "PT_INTERP" in segments else None
            needed = tuple(tag.needed for tag in tags if hasattr(tag, "needed"))
            paths = ":".join(getattr(tag, "runpath", getattr(tag, "rpath", "")) for tag in tags)
            folders = re.sub(r"\$\{?ORIGIN\}?", lambda _: str(file.parent), paths).split(":")
            is_program = not re.search(r"\.so(\.|$)", file.name)
            return Linked(
                elf["e_machine"],
                is_program,
                loader,
                needed,
                tuple(map(Path, filter(None, folders))),
            )
    return None


def needed_by(file: Path, folders: Sequence[Path]) -> dict[str, Path]:
    """Return each library that a file loads, even through another, if this host has it."""
    found, due = dict[str, Path](), [file]
    while due and (needs := linked(due.pop(0))):
        for name in (*needs.needed, *([Path(needs.loader).name] if needs.loader else [])):
            places = (folder / name for folder in (*needs.folders, *folders))
            fitting = (
                path for path in places if path.is_file() and _machine(path) == needs.machine
            )
            if name not in found and (library := next(fitting, None)):
                due.append(found.setdefault(name, library))
    return found


def _machine(file: Path) -> str | None:
    return needs.machine if (needs := linked(file)) else None


def with_loader(file: Path, loader: str) -> bytes:
    """Return a program that asks for another loader. The kernel reads its path from the file."""
    content, path = bytearray(file.read_bytes()), f"{loader}\0".encode()
    with file.open("rb") as stream:
        elf = ELFFile(stream)
        kinds = [segment["p_type"] for segment in elf.iter_segments()]
    header = elf["e_phoff"] + kinds.index("PT_INTERP") * elf["e_phentsize"]
    word, offset_at, size_at = ("<Q", 8, 32) if elf.elfclass == 64 else ("<I", 4, 16)
    struct.pack_into(word, content, header + offset_at, len(content))
    struct.pack_into(word, content, header + size_at, len(path))
    return bytes(content) + path
