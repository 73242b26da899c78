"""Finds the function, file and line of an address in a compiled file, with binutils."""

import re
import subprocess
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from benchfleet.agent.profilers.stacks import Frame, Stack

_SECONDS = 60  # For one file. Beyond that, the profiler's own names have to do.
_PLACE = re.compile(r"(.*):(\d+|\?)( \(discriminator \d+\))?")
# What compilers add to a name: GCC's clones, Rust's hash, a symbol's version.
_SUFFIX = re.compile(
    r" ?\[clone [^]]*\]|\[abi:\w+\]|::h[0-9a-f]{16}$|@.*"
    r"|(\.(isra|constprop|part|cold|lto_priv|llvm|abi0)(\.\d+)?)+$"
)


def without_suffix(symbol: str) -> str:
    return _SUFFIX.sub("", symbol).replace("(anonymous namespace)::", "")


def plain_name(symbol: str) -> str:
    """Return a function's name without what can differ between builds, or its parameters."""
    name = re.sub(r"\)( const| &+)+$", ")", without_suffix(symbol))
    if name.endswith(")"):
        depth = 0
        for at in reversed(range(len(name))):
            depth += {")": 1, "(": -1}.get(name[at], 0)
            if not depth:
                name = name[:at] or name
                break
    # Template arguments go too; but Rust's `<T as Trait>::f` is all that names the type.
    while (shorter := re.sub(r"(?<=\w)(?<!operator)<[^<>]*>", "", name)) != name:
        name = shorter
    return name if re.search(r"operator|[<{]", name) else name.rpartition(" ")[2] or name


def _output(command: list[str], given: str = "") -> str:
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, input=given.encode(), capture_output=True, timeout=_SECONDS)
        return done.stdout.decode(errors="replace")
    return ""


def addresses_of(binary: str, offsets: Collection[int]) -> dict[int, int]:
    """Return the address at which each offset into a file is linked."""
    segments = []
    with suppress(OSError, ELFError), Path(binary).open("rb") as stream:
        loaded = ELFFile(stream).iter_segments("PT_LOAD")
        segments = [(part["p_offset"], part["p_vaddr"], part["p_filesz"]) for part in loaded]
    return {
        offset: offset - start + address
        for offset in offsets
        for start, address, size in segments
        if start <= offset < start + size
    }


def frames_at(binary: str, addresses: Collection[int]) -> dict[int, Stack]:
    """Return the function at each address, and then those that are inlined there."""
    command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "-e", binary]
    text = _output(command, "".join(f"{address:#x}\n" for address in addresses))
    parts, found = re.split(r"^(0x[0-9a-f]+)\n", text, flags=re.MULTILINE), {}
    for address, block in zip(parts[1::2], parts[2::2], strict=True):
        lines, frames = block.splitlines(), []
        for name, place in zip(lines[::2], lines[1::2], strict=False):
            match = _PLACE.fullmatch(place)
            line = int(match[2]) if match and match[2].isdigit() else 0
            where = (match[1], line) if match and line else (binary, None)
            frames += [Frame(plain_name(name), *where)] if name != "??" else []
        if frames:
            found[int(address, 16)] = tuple(reversed(frames))
    return found
