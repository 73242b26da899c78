"""Reads the machine code for CPUs that the tests cannot run on."""

import re

import pytest

from benchfleet.kernels.bandwidth.kernels import read_routine, store_routine
from benchfleet.kernels.elementwise import map_routine
from benchfleet.kernels.matmul.gemv import gemv_routine
from benchfleet.kernels.matmul.layout import Layout
from benchfleet.kernels.matmul.packing import pack_a_routine, pack_b_routine
from benchfleet.kernels.matmul.tiles import block_routine, peak_routine
from benchfleet.kernels.quantize.kernels import MAPS
from benchfleet.kernels.unary.cases import PAIRS
from benchfleet.kernels.unary.kernels import unary_map
from benchfleet.kernels.vector.dtypes import DTYPES
from benchfleet.kernels.vector.target import Target
from support.simulation import AVX2, AVX512, NEON

APPLE = {"triple": "arm64-apple-darwin", "cpu": "apple-m1"}
MACHINES = {
    "cortex-a72": (Target.choose("aarch64", ["neon"]), {}),
    "neoverse-n1": (Target.choose("aarch64", NEON), {}),
    "graviton3": (Target.choose("aarch64", [*NEON, "i8mm"]), {}),
    "apple-m1": (Target.choose("aarch64", NEON), APPLE),
    "apple-generic": (Target.choose("aarch64", NEON), {"triple": APPLE["triple"]}),
    "haswell": (Target.choose("x86_64", AVX2), {}),
    "alder-lake": (Target.choose("x86_64", [*AVX2, "avxvnni"]), {}),
    "zen4": (Target.choose("x86_64", [*AVX512, "avx512vnni"]), {}),
}
S8_INSTRUCTIONS = {"cortex-a72": "smlal", "graviton3": "smmla", "haswell": "vpmaddwd"}
S8_INSTRUCTIONS |= {"alder-lake": "vpdpbusd", "zen4": "vpdpbusd"}
CALL = re.compile(r"^\s+(bl|blr|callq?)\s", re.MULTILINE)
STACK = re.compile(r"\[sp\b|\[x29, #-|\(%rsp")


def loops(assembly):
    """The instructions of each block that branches back to its own start."""
    parts = re.split(r"^(\.?LBB\d+_\d+):.*$", assembly, flags=re.MULTILINE)
    for label, block in zip(parts[1::2], parts[2::2], strict=True):
        if end := re.search(rf"{re.escape(label)}\b", block):
            yield [
                line.strip()
                for line in block[: end.start()].splitlines()
                if re.match(r"\t[a-z{]", line)
            ]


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


@pytest.mark.parametrize("dtype", ["f32", "f64", "f16", "s8"])
@pytest.mark.parametrize("machine", MACHINES)
def test_gemms_inner_loop_is_multiply_adds_and_does_not_spill(machine, dtype):
    target, how = MACHINES[machine]
    layout = Layout.best(target, DTYPES[dtype])
    multiply = S8_INSTRUCTIONS.get(machine, "sdot") if dtype == "s8" else "fmla|vfmadd"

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
