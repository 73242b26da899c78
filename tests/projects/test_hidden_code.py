"""Changed machine code that Valgrind would hide. The CPU's features are made up."""

import platform
import subprocess

import pytest

from benchfleet.agent.profilers import hidden_code, machine_code
from benchfleet.agent.profilers.valgrind_level import Level
from support import needs

ICE_LAKE = Level(shown=("avx", "avx2"), hidden=("avx512f", "avx512vl", "sha"), absent=("amx_tile",))
HASWELL = Level(shown=("avx", "avx2"), hidden=("rdrand",), absent=("avx512f", "avx512vl"))
SOURCE = """
.macro function name
.type \\name, @function
\\name:
.endm
function unrelated;  add $1, %eax; ret
function helper;     add $2, %eax; ret
function narrow;     vaddps %ymm0, %ymm1, %ymm2; add $3, %eax; ret
function wide;       vaddps table(%rip), %zmm1, %zmm2; mov $table, %esi; add $4, %eax; jmp helper
function dispatcher; cmp $5, %eax; je wide; jmp narrow
.data
table: .zero 64
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it assembles for x86")
@pytest.mark.parametrize(
    ("old", "new", "level", "changed"),
    [
        ("add $4", "add $9", ICE_LAKE, ["wide"]),
        ("add $2", "add $9", ICE_LAKE, ["helper"]),
        ("cmp $5", "cmp $9", ICE_LAKE, ["dispatcher"]),
        ("add $3", "add $9", ICE_LAKE, []),
        ("add $1", ".fill 5000, 1, 0x99; add $9", ICE_LAKE, []),  # It moves all that follows.
        ("add $4", "add $9", HASWELL, []),
    ],
)
def test_a_change_counts_if_it_is_in_or_next_to_hidden_code(tmp_path, old, new, level, changed):
    for name, text in (("base", SOURCE), ("head", SOURCE.replace(old, new))):
        options = ["-xassembler", "-", "-nostdlib", "-static", "-Wl,-e,0", "-o", tmp_path / name]
        subprocess.run([needs.program("cc", "gcc"), *options], input=text, text=True, check=True)
    found = hidden_code.changed([tmp_path / "base"], [tmp_path / "head"], level)
    assert found == {name: ["avx512f"] for name in changed}


@pytest.mark.parametrize(
    ("encoding", "features"),
    [
        ("2000a204", {"sve"}),  # add z0.s, z1.s, z2.s
        ("00208180", {"sme"}),  # fmopa
        ("2094824e", {"dotprod"}),  # sdot
        ("20a4824e", {"i8mm"}),  # smmla
        ("20fc426e", {"bf16"}),  # bfdot
        ("20cc224e", set()),  # fmla
    ],
)
def test_arm_instructions_have_their_features(encoding, features):
    (instruction,) = machine_code.decode_arm(bytes.fromhex(encoding), 0)
    assert instruction.features == features


def test_a_level_is_named_with_what_it_lacks():
    assert ICE_LAKE.note == "Valgrind ran it at avx2, without this CPU's avx512, sha"
