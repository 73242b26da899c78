"""The CPU features by which programs choose their code: where each shows, and at which levels."""

import json
import platform
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import archspec

from benchfleet.kernels.vector.target import DROPPABLE, split_level

Word = tuple[int, ...]

# Features that add instructions for computing: by the word that shows them, and their bit in it.
# A word is cpuid's leaf, subleaf and register (eax is 0), and the names are those of iced-x86.
_X86: dict[Word, dict[int, str]] = {
    (1, 0, 2): {1: "pclmulqdq", 12: "fma", 20: "sse4_2", 22: "movbe", 23: "popcnt", 25: "aes"}
    | {28: "avx", 29: "f16c", 30: "rdrand"},
    (7, 0, 1): {3: "bmi1", 5: "avx2", 8: "bmi2", 11: "rtm", 16: "avx512f", 17: "avx512dq"}
    | {18: "rdseed", 19: "adx", 21: "avx512_ifma", 23: "clflushopt", 24: "clwb", 26: "avx512pf"}
    | {27: "avx512er", 28: "avx512cd", 29: "sha", 30: "avx512bw", 31: "avx512vl"},
    (7, 0, 2): {1: "avx512_vbmi", 6: "avx512_vbmi2", 8: "gfni", 9: "vaes", 10: "vpclmulqdq"}
    | {11: "avx512_vnni", 12: "avx512_bitalg", 14: "avx512_vpopcntdq"},
    (7, 0, 3): {8: "avx512_vp2intersect", 22: "amx_bf16", 23: "avx512_fp16", 24: "amx_tile"}
    | {25: "amx_int8"},
    (7, 1, 0): {0: "sha512", 1: "sm3", 2: "sm4", 4: "avx_vnni", 5: "avx512_bf16", 21: "amx_fp16"}
    | {23: "avx_ifma"},
    (7, 1, 3): {4: "avx_vnni_int8", 5: "avx_ne_convert", 8: "amx_complex", 10: "avx_vnni_int16"}
    | {19: "avx10", 21: "apx"},
    (0x80000001, 0, 2): {5: "lzcnt", 6: "sse4a", 11: "xop", 16: "fma4", 21: "tbm"},
}
# Here a word is an entry of the auxiliary vector: AT_HWCAP or AT_HWCAP2 (asm/hwcap.h).
# "id_registers" tells a program that it may read those, which nothing can make lie.
_ARM: dict[Word, dict[int, str]] = {
    (16,): {1: "neon", 3: "aes", 5: "sha1", 6: "sha2", 9: "fp16", 10: "fp16", 11: "id_registers"}
    | {12: "rdm", 14: "fcma", 17: "sha3", 18: "sm3", 19: "sm4", 20: "dotprod", 21: "sha512"}
    | {22: "sve", 23: "fhm", 35: "fp8", 36: "fp8"}
    | dict.fromkeys(range(37, 42), "sve2")
    | dict.fromkeys(range(42, 48), "sme"),
    (26,): {13: "i8mm", 14: "bf16", 32: "bf16", 49: "lut", 50: "faminmax"}
    | dict.fromkeys((9, 10, 11, 12, 33), "sve")
    | dict.fromkeys((*range(1, 7), 36, 45), "sve2")
    | dict.fromkeys((*range(23, 31), *range(37, 43), *range(57, 63)), "sme")
    | dict.fromkeys((48, *range(51, 57)), "fp8"),
}
# What each level leaves out, by the beginnings of names. It also lacks what those above it do.
_ABOVE = {
    "x86_64": {
        "amx": "",
        "avx512": "amx",
        "avx2": "avx512 avx10 apx",
        "sse4.2": "avx fma f16c bmi lzcnt movbe adx vaes vpclmulqdq sha512 sm xop tbm",
    },
    "aarch64": {
        "neon-i8mm": "sve sme fp8 lut faminmax id_registers",
        "neon-dot": "i8mm bf16",
        "neon": "dotprod fp16 fhm fcma rdm sha3 sha512 sm",
    },
}
_OF_THE_SYSTEM = ("id_registers", "rdrand", "rdseed", "rtm", "clflushopt", "clwb")
# Both print the words that their first argument names. The second is archspec's cpuid.py.
_ASK_X86 = """
import runpy, sys
cpuid = runpy.run_path(sys.argv[2])["CPUID"]()
has = lambda leaf: leaf <= cpuid(leaf & 0x80000000)[0]
print([cpuid(leaf, sub)[register] * has(leaf) for leaf, sub, register in eval(sys.argv[1])])
"""
_ASK_ARM = """
import ctypes, sys
(ask := ctypes.CDLL(None).getauxval).restype = ctypes.c_ulong
print([ask(entry) for entry, in eval(sys.argv[1])])
"""
_BY_ARCH = {"x86_64": (_X86, _ASK_X86), "aarch64": (_ARM, _ASK_ARM)}
_SECONDS = 120


class CannotAsk(Exception):
    """A program that asks for the features did not get to answer. The message says why."""


def known(arch: str) -> set[str]:
    words = _BY_ARCH[arch][0] if arch in _BY_ARCH else {}
    return {feature for bits in words.values() for feature in bits.values()}


def hidden_at(arch: str, level: str) -> set[str]:
    """Return the features that a level such as avx2-novnni leaves out, if a CPU has them."""
    (base, dropped), levels = split_level(level), list(_ABOVE[arch])
    above = (_ABOVE[arch][name] for name in levels[: levels.index(base) + 1])
    starts = tuple(" ".join(above).split())
    parts = [part for word in dropped for part in DROPPABLE[word]]
    return {
        feature
        for feature in known(arch)
        if feature.startswith(starts) or any(part in feature for part in parts)
    }


def for_computing(features: Collection[str]) -> tuple[str, ...]:
    return tuple(sorted(set(features).difference(_OF_THE_SYSTEM)))


def masks(arch: str, features: Collection[str]) -> list[tuple[int, ...]]:
    """Return each word, and then the bits that show these features in it."""
    return [
        (*word, sum(1 << bit for bit, feature in bits.items() if feature in features))
        for word, bits in _BY_ARCH[arch][0].items()
    ]


def seen_under(under: Sequence[str], variables: Mapping[str, str] | None = None) -> set[str]:
    """Return the features that a program sees on this machine, if it runs under a command."""
    words, script = _BY_ARCH[platform.machine()]
    cpuid = Path(archspec.__file__).with_name("vendor") / "cpuid/cpuid.py"
    command = [*under, sys.executable, "-ISc", script, repr(list(words)), str(cpuid)]
    try:
        done = subprocess.run(command, env=variables, capture_output=True, timeout=_SECONDS)
    except (OSError, subprocess.SubprocessError) as error:
        raise CannotAsk(error) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        raise CannotAsk(lines[-1] if lines else f"it exited with status {done.returncode}")
    return {
        feature
        for value, bits in zip(json.loads(done.stdout), words.values(), strict=True)
        for bit, feature in bits.items()
        if value >> bit & 1
    }
