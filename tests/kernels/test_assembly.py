"""Reads the machine code for CPUs that the tests cannot run on."""

import re

import pytest

from benchfleet.kernels.bandwidth.kernels import read_routine, store_routine
from benchfleet.kernels.elementwise import instruction_counts, map_routine
from benchfleet.kernels.matmul.gemv import gemv_routine
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.matmul.packing import pack_a_routine, pack_b_routine
from benchfleet.kernels.matmul.tiles import block_routine, peak_routine
from benchfleet.kernels.matmul.weight_layout import WeightLayout
from benchfleet.kernels.matmul.weight_tiles import multiply_routine
from benchfleet.kernels.quantize.kernels import MAPS
from benchfleet.kernels.unary.cases import PAIRS
from benchfleet.kernels.unary.kernels import unary_map
from benchfleet.kernels.vector.dtypes import DTYPES
from benchfleet.kernels.vector.instructions import loops
from benchfleet.kernels.vector.target import Target
from support.simulation import AVX2, AVX512, NEON

APPLE = {"triple": "arm64-apple-darwin", "cpu": "apple-m1"}
MACHINES = {
    "cortex-a72": (Target.choose("aarch64", ["neon"]), {}),
    "neoverse-n1": (Target.choose("aarch64", NEON), {}),
    "graviton3": (Target.choose("aarch64", [*NEON, "i8mm", "bf16"]), {}),
    "apple-m1": (Target.choose("aarch64", NEON), APPLE),
    "apple-generic": (Target.choose("aarch64", NEON), {"triple": APPLE["triple"]}),
    "haswell": (Target.choose("x86_64", AVX2), {}),
    "alder-lake": (Target.choose("x86_64", [*AVX2, "avxvnni"]), {}),
    "zen4": (Target.choose("x86_64", [*AVX512, "avx512vnni", "avx512bf16"]), {}),
}
S8_INSTRUCTIONS = {"cortex-a72": "smlal", "graviton3": "smmla", "haswell": "vpmaddwd"}
S8_INSTRUCTIONS |= {"alder-lake": "vpdpbusd", "zen4": "vpdpbusd"}
BF16_INSTRUCTIONS = {"graviton3": "bfmmla", "zen4": "vdpbf16ps"}
CALL = re.compile(r"^\s+(bl|blr|callq?)\s", re.MULTILINE)
STACK = re.compile(r"\[sp\b|\[x29, #-|\(%rsp")


def full_width(target):
    return re.compile({0: r"\.(16b|8h|4s|2d)\b|\bq\d", 256: "%ymm", 512: "%zmm"}[target.x86_bits])


def test_the_reader_finds_loops_and_calls():
    text = "LBB0_1:\n\tldr\tq0, [x0]\n\tbl\t_expf\n\tb.ne\tLBB0_1\nLBB0_2:\n\tret\n"
    assert list(loops(text)) == [["ldr\tq0, [x0]", "bl\t_expf", "b.ne"]]
    assert CALL.search(text)


@pytest.mark.parametrize("machine", MACHINES)
def test_every_streaming_loop_is_vector_code_without_calls(machine):
    target, how = MACHINES[machine]
    routines = [
        *(map_routine(unary_map(*pair)) for pair in PAIRS),
        *(
            map_routine(spec, variant)
            for spec in MAPS.values()
            for variant in ("plain", "streaming")
        ),
        read_routine("plain"),
        *(
            store_routine(op, variant)
            for op in ("write", "copy", "triad")
            for variant in ("plain", "streaming")
        ),
    ]
    for routine in routines:
        assembly = routine.assembly(target, **how)
        assert not CALL.search(assembly), routine.__name__
        hottest = max(
            loops(assembly), key=lambda loop: sum(map(bool, map(full_width(target).search, loop)))
        )
        # Counting, addresses and the branch take a few; scalar work on the lanes would take dozens.
        scalar = [
            line for line in hottest if not re.search(r"\b[vqd]\d|%[xyzk]|prefetch|prfm", line)
        ]
        assert full_width(target).search("\n".join(hottest)) and len(scalar) <= 8, (
            routine.__name__,
            scalar,
        )
        assert len(hottest) < 200, routine.__name__


@pytest.mark.parametrize("dtype", ["f32", "f64", "f16", "bf16", "s8"])
@pytest.mark.parametrize("machine", MACHINES)
def test_gemms_inner_loop_is_multiply_adds_and_does_not_spill(machine, dtype):
    target, how = MACHINES[machine]
    layout = Layout.best(target, DTYPES[dtype])
    multiply = S8_INSTRUCTIONS.get(machine, "sdot") if dtype == "s8" else "fmla|vfmadd"
    multiply = BF16_INSTRUCTIONS.get(machine, multiply) if dtype == "bf16" else multiply

    def multiplies(loop):
        return sum(bool(re.search(multiply, line)) for line in loop)

    assembly = block_routine(layout).assembly(target, **how)
    inner = max(loops(assembly), key=multiplies)
    assert (
        multiplies(inner) == layout.height * layout.width * layout.k_unroll // layout.product.depth
    )
    assert [line for line in inner if STACK.search(line)] == []
    assert not CALL.search(assembly)
    for routine in (
        peak_routine(layout),
        gemv_routine(layout.dtype),
        pack_a_routine(layout),
        pack_b_routine(layout),
    ):
        text = routine.assembly(target, **how)
        assert not CALL.search(text), routine.__name__
        assert any(re.search(r"\b[vq]\d|%[xyz]mm", "\n".join(loop)) for loop in loops(text))


@pytest.mark.parametrize(
    ("machine", "dtype", "tokens", "instruction"),
    [
        ("haswell", "q4", 1, "vpmaddubsw"),
        ("haswell", "q8", 8, "vpmaddubsw"),
        ("alder-lake", "q4", 8, "{vex}\tvpdpbusd"),
        ("zen4", "bf16", 8, "vdpbf16ps"),
        ("cortex-a72", "q8", 1, "smull"),
        ("apple-m1", "q4", 8, "sdot"),
        ("graviton3", "q4", 8, "smmla"),
        ("graviton3", "bf16", 1, "bfdot"),
        ("graviton3", "bf16", 8, "bfmmla"),
    ],
)
def test_weights_are_multiplied_by_each_cpus_own_instruction(machine, dtype, tokens, instruction):
    target, how = MACHINES[machine]
    assembly = multiply_routine(WeightLayout.best(target, dtype, tokens)).assembly(target, **how)
    assert instruction in "\n".join(max(loops(assembly), key=len))
    assert not CALL.search(assembly)


@pytest.mark.parametrize(("dtype", "multiply"), [("s8", "tdpbssd"), ("bf16", "tdpbf16ps")])
def test_gemm_keeps_the_matrix_unit_busy(dtype, multiply):
    features = [*AVX512, "avx512vnni", "avx512bf16", "amx"]
    target = Target.choose("x86_64", features)
    assembly = block_routine(Layout.best(target, DTYPES[dtype])).assembly(target)
    kinds = "tileloadd", "tileloaddt1", multiply
    counts = [
        [[line.split()[0] for line in loop].count(kind) for kind in kinds]
        for loop in loops(assembly)
    ]
    assert [2, 2, 4] in counts
    assert assembly.index("ldtilecfg") < assembly.index("tilezero")


@pytest.mark.parametrize("machine", ["haswell", "zen4", "graviton3"])
def test_a_maps_instructions_are_counted_for_each_element(machine):
    target, _ = MACHINES[machine]
    counts = {
        op: instruction_counts(unary_map(op, "f32"), target) for op in ("sqr", "hswish", "tanh")
    }
    assert counts["sqr"] == {"multiplies": 1, "vector operations": 1}
    assert counts["hswish"] == {"multiplies": 2, "vector operations": 4}
    assert counts["tanh"] == {"multiplies": 8, "divisions": 1, "vector operations": 13}


@pytest.mark.parametrize("pair", [("clamp", "s8"), ("clamp", "u8"), ("clamp", "f32")])
def test_a_clamp_is_one_maximum_and_one_minimum(pair):
    target, _ = MACHINES["zen4"]
    assembly = map_routine(unary_map(*pair)).assembly(target)
    assert "%k" not in "".join(max(loops(assembly), key=len))
