"""Makes a copy of a Google Benchmark program in which a benchmark cannot set its own length.

`MinTime(10)` and its like outrank every option, and would make each process take minutes. Each is
a method that stores a number and returns its object, so in the copy it only returns its object.
"""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

# Each method, and the word by which its setting shows in a benchmark's name.
TIMES = {
    "MinTime": "min_time",
    "MinWarmUpTime": "min_warmup_time",
    "Repetitions": "repeats",
    "ReportAggregatesOnly": "",
}
TIMES_AND_ITERATIONS = {**TIMES, "Iterations": "iterations"}

_METHOD = re.compile(r"_ZN9benchmark(?:8internal)?9Benchmark\d+([A-Za-z]+)E\w")
_RETURN_THIS = {
    "EM_X86_64": bytes.fromhex("f30f1efa 4889f8 c3"),  # endbr64; mov rax, rdi; ret
    "EM_AARCH64": bytes.fromhex("5f2403d5 c0035fd6"),  # bti c; ret
}
# A program that imports the method gets this function of the C library in its place. It returns
# its argument, since an address is positive.
_IDENTITY = b"labs\0"


def name_without(name: str, settings: dict[str, str]) -> str:
    """Return what a benchmark is called in a copy without these settings."""
    return re.sub(rf"/({'|'.join(filter(None, settings.values()))}):[\d.]+(?=/|$)", "", name)


def copy_without(program: Path, methods: Collection[str], copy: Path) -> bool:
    """Write the copy, and return True; unless the program is stripped of them, or is not ELF."""
    with program.open("rb") as stream:
        try:
            edits = list(_edits(ELFFile(stream), methods))
        except ELFError:
            return False
    if edits:
        content = bytearray(program.read_bytes())
        for offset, replacement in edits:
            content[offset : offset + len(replacement)] = replacement
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        copy.chmod(0o755)
    return bool(edits)


def _edits(elf: ELFFile, methods: Collection[str]) -> Iterator[tuple[int, bytes]]:
    """Yield each offset in the file, with the bytes to put there."""
    code = _RETURN_THIS.get(elf["e_machine"])
    for table in (
        section for section in elf.iter_sections() if isinstance(section, SymbolTableSection)
    ):
        for symbol in table.iter_symbols():
            if not ((found := _METHOD.fullmatch(symbol.name)) and found[1] in methods):
                continue
            if symbol["st_shndx"] == "SHN_UNDEF":
                yield elf.get_section(table["sh_link"])["sh_offset"] + symbol["st_name"], _IDENTITY
            elif code and symbol["st_size"] >= len(code):
                yield from ((offset, code) for offset in elf.address_offsets(symbol["st_value"]))
