"""Decodes machine code: which CPU features it needs, and its shape without any address."""

import struct
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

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
    ("fp16", 0x9F60C400, 0x0E400400),
    ("fhm", 0xBF60FC00, 0x0E20EC00),
    ("fhm", 0xBF60FC00, 0x2E20CC00),
    ("sha512", 0xFFE0F000, 0xCE608000),
    ("sha3", 0xFFC08000, 0xCE000000),
    ("sha3", 0xFFE00000, 0xCE800000),
)
_ARM_NOP = 0xD503201F
CALL = b"call"  # The shape of every direct call.


class Instruction(NamedTuple):
    address: int
    shape: bytes | int  # Its encoding, without any address.
    features: frozenset[str]
    target: int | None = None  # Of a direct call or jump.


def fixed_addresses(elf: ELFFile) -> range:
    """Return a program's addresses, if it is linked for fixed ones and so has them in its code."""
    loaded = [segment.header for segment in elf.iter_segments("PT_LOAD")]
    if not loaded or elf["e_type"] != "ET_EXEC":
        return range(0)
    return range(loaded[0].p_vaddr, loaded[-1].p_vaddr + loaded[-1].p_memsz + 1)


def decode_x86(code: bytes, start: int, fixed: range = range(0)) -> Iterator[Instruction]:
    import iced_x86 as iced  # It is installed only where it is needed.

    decoder = iced.Decoder(64, code, ip=start)
    for instruction in decoder:
        if instruction.mnemonic in (iced.Mnemonic.NOP, iced.Mnemonic.INT3):  # Padding.
            continue
        address, needs = instruction.ip, _x86_names(*instruction.cpuid_features())
        if target := instruction.near_branch_target:
            kind = instruction.mnemonic  # The same for a short jump and a long one.
            yield Instruction(address, CALL if instruction.is_call_near else kind, needs, target)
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
    pages = set[int]()  # The registers in which `adrp` has left a page, for an offset to follow.
    for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) // 4 * 4])):
        address, shape = start + 4 * index, word
        if word in (0, _ARM_NOP):
            continue
        if word & 0x7C000000 == 0x14000000:  # b or bl, with a signed offset of 26 bits.
            target = address + 4 * ((word & 0x1FFFFFF) - (word & 0x2000000))
            yield Instruction(address, CALL if word >> 31 else 0, frozenset(), target)
            continue
        if word & 0x1F000000 == 0x10000000:  # adr or adrp.
            shape &= 0x9F00001F
            pages.add(word & 31)
        elif word & 0xFE000000 == 0xD6000000:  # A return, or a jump to a register.
            pages.clear()
        elif word >> 5 & 31 in pages and (word >> 22 == 0x244 or word & 0x3B000000 == 0x39000000):
            shape &= ~0x3FFC00  # An addition, load or store with the rest of that address.
            pages.discard(word & 31)
        yield Instruction(address, shape, _arm_features(word))


def features_until_jump_x86(code: bytes) -> set[str]:
    """Return the features of the instructions that are sure to run, once the first does."""
    import iced_x86 as iced

    straight = takewhile(
        lambda instruction: instruction.flow_control == iced.FlowControl.NEXT,
        iced.Decoder(64, code),
    )
    return {name for instruction in straight for name in _x86_names(*instruction.cpuid_features())}


def features_until_jump_arm(words: Iterable[int]) -> set[str]:
    straight = takewhile(lambda word: word & 0x1C000000 != 0x14000000, words)
    return {feature for word in straight for feature in _arm_features(word)}


@cache
def _x86_names(*numbers: int) -> frozenset[str]:
    import iced_x86 as iced

    named = vars(iced.CpuidFeature).items()
    return frozenset(name.lower() for name, number in named if name.isupper() and number in numbers)


def _arm_features(word: int) -> frozenset[str]:
    return frozenset(feature for feature, mask, bits in _ARM if word & mask == bits)
