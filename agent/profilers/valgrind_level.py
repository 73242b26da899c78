"""Which CPU features Valgrind hides. A program that chooses its code by them then runs other code.

It asks the CPU as a program would, once by itself and once under Valgrind.
"""

import hashlib
import json
import platform
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import archspec

from benchfleet.agent.machine.model import Machine
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.node import NodeSettings
from benchfleet.agent.profilers import tools

# Features that add instructions for computing: by the word that shows them, and their bit in it.
# A word is cpuid's leaf, subleaf and register (eax is 0), and the names are those of iced-x86.
_X86: dict[tuple[int, ...], dict[int, str]] = {
    (1, 0, 2): {1: "pclmulqdq", 12: "fma", 20: "sse4_2", 22: "movbe", 23: "popcnt", 25: "aes"}
    | {28: "avx", 29: "f16c", 30: "rdrand"},
    (7, 0, 1): {3: "bmi1", 5: "avx2", 8: "bmi2", 11: "rtm", 16: "avx512f", 17: "avx512dq"}
    | {18: "rdseed", 19: "adx", 21: "avx512_ifma", 23: "clflushopt", 24: "clwb", 28: "avx512cd"}
    | {29: "sha", 30: "avx512bw", 31: "avx512vl"},
    (7, 0, 2): {1: "avx512_vbmi", 6: "avx512_vbmi2", 8: "gfni", 9: "vaes", 10: "vpclmulqdq"}
    | {11: "avx512_vnni", 12: "avx512_bitalg", 14: "avx512_vpopcntdq"},
    (7, 0, 3): {8: "avx512_vp2intersect", 22: "amx_bf16", 23: "avx512_fp16", 24: "amx_tile"}
    | {25: "amx_int8"},
    (7, 1, 0): {0: "sha512", 1: "sm3", 2: "sm4", 4: "avx_vnni", 5: "avx512_bf16", 21: "amx_fp16"}
    | {23: "avx_ifma"},
    (7, 1, 3): {4: "avx_vnni_int8", 5: "avx_ne_convert", 10: "avx_vnni_int16"},
    (0x80000001, 0, 2): {6: "sse4a", 11: "xop", 16: "fma4", 21: "tbm"},
}
# Here a word is an entry of the auxiliary vector: AT_HWCAP or AT_HWCAP2 (asm/hwcap.h).
_ARM: dict[tuple[int, ...], dict[int, str]] = {
    (16,): {1: "neon", 17: "sha3", 20: "dotprod", 21: "sha512", 22: "sve", 23: "fhm"},
    (26,): {13: "i8mm", 14: "bf16", 23: "sme"},
}
# Both print the words that their first argument names. The second is archspec's cpuid.py.
_ASK_X86 = """
import runpy, sys
cpuid = runpy.run_path(sys.argv[2])["CPUID"]()
has = lambda leaf: leaf <= cpuid(leaf & 0x80000000)[0]
print([cpuid(leaf, sub)[register] * has(leaf) for leaf, sub, register in eval(sys.argv[1])])
"""
_ASK_ARM = """
import ctypes, sys
print([ctypes.CDLL(None).getauxval(entry) for entry, in eval(sys.argv[1])])
"""
_BY_ARCH = {"x86_64": (_X86, _ASK_X86), "aarch64": (_ARM, _ASK_ARM)}
_LEVELS = ("avx512f", "avx2", "avx", "sse4_2", "sve", "dotprod", "neon")  # The widest first.
_SECONDS = 120


@dataclass(frozen=True)
class Level:
    shown: tuple[str, ...] = ()  # The features that a program sees under Valgrind.
    hidden: tuple[str, ...] = ()  # Those that it sees only without.
    absent: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return next((level for level in _LEVELS if level in self.shown), "baseline")

    @property
    def note(self) -> str:
        """What a reader of a count should know."""
        # The rest of a family goes with its first member.
        first = {"avx512": "avx512f", "amx": "amx_tile"}
        families = [start for start, member in first.items() if member in self.hidden]
        others = [feature for feature in self.hidden if not feature.startswith(tuple(families))]
        hidden = f", without this CPU's {', '.join(families + others)}" if self.hidden else ""
        return f"Valgrind ran it at {self.name}{hidden}"


def of(node: NodeSettings, machine: Machine) -> Level:
    """Return what Valgrind shows of a node's CPU. It needs the host lock."""
    if platform.machine() not in _BY_ARCH:
        return Level()
    valgrind, (words, _) = tools.require(node, "valgrind"), _BY_ARCH[platform.machine()]
    asked = (machine.cpu.key, valgrind, Path(valgrind).stat().st_mtime, words)
    key = hashlib.sha256(repr(asked).encode()).hexdigest()[:16]
    if not (record := Path(node.cache, f"valgrind-level-{key}.json")).exists():
        seen = [_features(node, under) for under in ([], [valgrind, "--quiet", "--tool=none"])]
        record.with_suffix(".part").write_text(json.dumps(seen))
        record.with_suffix(".part").replace(record)
    real, shown = map(set, json.loads(record.read_text()))
    known = {feature for bits in words.values() for feature in bits.values()}
    return Level(*(tuple(sorted(features)) for features in (shown, real - shown, known - real)))


def _features(node: NodeSettings, under: Sequence[str]) -> list[str]:
    words, script = _BY_ARCH[platform.machine()]
    cpuid = Path(archspec.__file__).with_name("vendor") / "cpuid/cpuid.py"
    command = [*under, sys.executable, "-ISc", script, repr(list(words)), str(cpuid)]
    variables = {**node.variables, "DEBUGINFOD_URLS": ""}
    try:
        values = json.loads(subprocess.check_output(command, env=variables, timeout=_SECONDS))
    except (OSError, subprocess.SubprocessError, ValueError):
        reason = "cannot tell which CPU features Valgrind hides: it does not run Python"
        raise Refused(Status.SKIPPED, reason) from None
    return [
        feature
        for value, bits in zip(values, words.values(), strict=True)
        for bit, feature in bits.items()
        if value >> bit & 1
    ]
