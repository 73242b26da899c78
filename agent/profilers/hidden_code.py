"""Finds changed machine code that a program would not run under Valgrind.

That is a function with an instruction whose feature Valgrind hides, whatever it calls, and its
callers, which choose it. Functions are compared without their addresses, which any edit moves.
"""

import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from benchfleet.agent.profilers.valgrind_level import Level

# Each feature's instructions on AArch64, as a mask and the bits under it (Arm ARM, chapter C4).
_ARM = (
    ("sve", 0x1E000000, 0x04000000),
    ("sme", 0x9E000000, 0x80000000),
    ("dotprod", 0x9FE0FC00, 0x0E809400),
    ("dotprod", 0x9FC0F400, 0x0F80E000),
    ("i8mm", 0xDFE0F400, 0x4E80A400),
    ("i8mm", 0xBFE0FC00, 0x0E809C00),
    ("i8mm", 0xBF40F400, 0x0F00F000),
    ("bf16", 0xBFE0EC00, 0x2E40EC00),
    ("bf16", 0xBFE0FC00, 0x2EC0FC00),
    ("bf16", 0xBF40F400, 0x0F40F000),
    ("fhm", 0xBF60FC00, 0x0E20EC00),
    ("fhm", 0xBF60FC00, 0x2E20CC00),
    ("sha512", 0xFFE0F000, 0xCE608000),
    ("sha3", 0xFFC08000, 0xCE000000),
    ("sha3", 0xFFE00000, 0xCE800000),
)
_ARM_NOP = 0xD503201F
_CALL = b"call"  # The shape of every direct call.


class Instruction(NamedTuple):
    address: int
    shape: bytes | int  # Its encoding, without any address.
    features: frozenset[str]
    target: int | None = None  # Of a direct call or jump.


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
        starts = sorted({0, *names, *(call.target or 0 for call in calls if call.shape == _CALL)})
        bodies = groupby(_instructions(elf), lambda each: bisect_right(starts, each.address))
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
    loaded = [
        section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
    ]
    loaded.sort(key=lambda section: section["sh_addr"])
    fixed = range(0)  # Only a program that is linked for fixed addresses has them in its code.
    if loaded and elf["e_type"] == "ET_EXEC":
        first = min(filter(None, (section["sh_addr"] for section in loaded)))
        fixed = range(first, loaded[-1]["sh_addr"] + loaded[-1]["sh_size"] + 1)
    for section in loaded:
        if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
            if elf["e_machine"] == "EM_X86_64":
                yield from decode_x86(section.data(), section["sh_addr"], fixed)
            elif elf["e_machine"] == "EM_AARCH64":
                yield from decode_arm(section.data(), section["sh_addr"])


def decode_x86(code: bytes, start: int, fixed: range = range(0)) -> Iterator[Instruction]:
    import iced_x86 as iced  # It is installed only where it is needed.

    names = {
        number: name.lower() for name, number in vars(iced.CpuidFeature).items() if name.isupper()
    }
    features: Callable[..., frozenset[str]] = cache(
        lambda *ids: frozenset(map(names.get, ids, ids))
    )
    decoder = iced.Decoder(64, code, ip=start)
    for instruction in decoder:
        if instruction.mnemonic in (iced.Mnemonic.NOP, iced.Mnemonic.INT3):  # Padding.
            continue
        address, needs = instruction.ip, features(*instruction.cpuid_features())
        if target := instruction.near_branch_target:
            kind = instruction.mnemonic  # The same for a short jump and a long one.
            yield Instruction(address, _CALL if instruction.is_call_near else kind, needs, target)
            continue
        shape = bytearray(code[address - start : instruction.next_ip - start])
        places = decoder.get_constant_offsets(instruction)
        for at, size, relative in (
            (
                places.displacement_offset,
                places.displacement_size,
                instruction.is_ip_rel_memory_operand,
            ),
            (places.immediate_offset, places.immediate_size, False),
        ):
            if size >= 4 and (relative or int.from_bytes(shape[at : at + size], "little") in fixed):
                shape[at : at + size] = bytes(size)
        yield Instruction(address, bytes(shape), needs)


def decode_arm(code: bytes, start: int) -> Iterator[Instruction]:
    pages = set[
        int
    ]()  # The registers in which `adrp` has left a page, to which an offset is added.
    for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) // 4 * 4])):
        address, shape = start + 4 * index, word
        if word in (0, _ARM_NOP):
            continue
        if word & 0x7C000000 == 0x14000000:  # b or bl, with a signed offset of 26 bits.
            target = address + 4 * ((word & 0x1FFFFFF) - (word & 0x2000000))
            yield Instruction(address, _CALL if word >> 31 else 0, frozenset(), target)
            continue
        if word & 0x1F000000 == 0x10000000:  # adr or adrp.
            shape &= 0x9F00001F
            pages.add(word & 31)
        elif word & 0xFE000000 == 0xD6000000:  # A return, or a jump to a register.
            pages.clear()
        elif word >> 5 & 31 in pages and (word >> 22 == 0x244 or word & 0x3B000000 == 0x39000000):
            shape &= ~0x3FFC00  # An addition, load or store with the rest of that address.
            pages.discard(word & 31)
        needs = frozenset(feature for feature, mask, bits in _ARM if word & mask == bits)
        yield Instruction(address, shape, needs)
