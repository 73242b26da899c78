"""Finds changed machine code that a program would not run under Valgrind.

That is a function with an instruction whose feature Valgrind hides, whatever it calls, and its
callers, which choose it. Functions are compared without their addresses, which any edit moves.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from benchfleet.agent.profilers.machine_code import (
    CALL,
    Instruction,
    decode_arm,
    decode_x86,
    fixed_addresses,
)
from benchfleet.agent.profilers.valgrind_level import Level


class _Function(NamedTuple):
    name: str
    shape: int  # A hash of its instructions.
    hidden: frozenset[str]
    targets: frozenset[int]


def changed(base: Sequence[Path], head: Sequence[Path], level: Level) -> dict[str, list[str]]:
    """Return the hidden features that each changed function has to do with, by its name."""
    if not level.hidden:
        return {}
    sides = [
        [found for file in side for found in _near_hidden(file, level)] for side in (base, head)
    ]
    old, new = (Counter(function.shape for function, _ in side) for side in sides)
    return {
        function.name: sorted(features)
        for side in sides
        for function, features in side
        if old[function.shape] != new[function.shape]
    }


def _near_hidden(file: Path, level: Level) -> Iterator[tuple[_Function, frozenset[str]]]:
    functions = _functions(file, level)
    users = {start: function.hidden for start, function in functions.items() if function.hidden}
    near, unvisited = dict(users), list(users)
    while unvisited:
        caller = unvisited.pop()
        for callee in functions[caller].targets:
            if callee in functions and callee not in near:
                near[callee] = near[caller]
                unvisited.append(callee)
    for start, function in functions.items():
        called = (users[callee] for callee in function.targets if callee in users)
        if features := near.get(start) or next(called, None):
            yield function, features


def _functions(file: Path, level: Level) -> dict[int, _Function]:
    """Return an ELF file's functions by address. A stripped one is cut at the targets of calls."""
    with file.open("rb") as stream, suppress(ELFError):
        elf = ELFFile(stream)
        names = _function_names(elf)
        calls = () if elf.get_section_by_name(".symtab") else _instructions(elf)
        starts = sorted({0, *names, *(call.target or 0 for call in calls if call.shape == CALL)})
        bodies = groupby(_instructions(elf), lambda code: bisect_right(starts, code.address))
        return {
            starts[after - 1]: _function(starts[after - 1], list(body), names, level, file)
            for after, body in bodies
        }
    return {}


def _function(
    start: int, body: Sequence[Instruction], names: Mapping[int, str], level: Level, file: Path
) -> _Function:
    needs = {instruction.features for instruction in body}
    used = {feature for needed in needs if needed.isdisjoint(level.absent) for feature in needed}
    jumps = (instruction.target for instruction in body if instruction.target)
    targets = [target for target in jumps if not start <= target <= body[-1].address]
    shape = hash((*(instruction.shape for instruction in body), *map(names.get, targets)))
    name = names.get(start) or f"{file.name} at {start:#x}"
    return _Function(name, shape, frozenset(used.intersection(level.hidden)), frozenset(targets))


def _function_names(elf: ELFFile) -> dict[int, str]:
    return {
        symbol["st_value"]: symbol.name
        for section in elf.iter_sections()
        if isinstance(section, SymbolTableSection)
        for symbol in section.iter_symbols()
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_value"]
    }


def _instructions(elf: ELFFile) -> Iterator[Instruction]:
    fixed = fixed_addresses(elf)
    for section in sorted(elf.iter_sections(), key=lambda section: section["sh_addr"]):
        if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
            if elf["e_machine"] == "EM_X86_64":
                yield from decode_x86(section.data(), section["sh_addr"], fixed)
            elif elf["e_machine"] == "EM_AARCH64":
                yield from decode_arm(section.data(), section["sh_addr"])
