"""What the native kernels compile to for real cards. None of that code is run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchfleet.kernels import catalog

ON_GPU = "device=gpu/backend=triton"
# By compute capability: the tensor cores' instruction, and a program's KiB of shared memory.
CARDS = {
    80: ("mma.sync", 163),
    89: ("mma.sync", 99),
    90: ("wgmma.mma", 227),
    100: ("tcgen05.mma", 227),
}
CARDS[120] = CARDS[89]


def check(capability, cases, folder):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(folder)}
    command = [sys.executable, Path(__file__).with_name("compile_for_card.py"), str(capability)]
    done = subprocess.run([*command, *map(str, cases)], env=environment, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    compiled, (multiply, kib) = json.loads(done.stdout), CARDS[capability]
    for case in cases:
        usable = [
            kernel
            for kernel in compiled[str(case)]
            if kernel["shared"] <= kib << 10 and not kernel["spilled"]
        ]
        assert usable, case
        for variant in usable:
            instructions = " ".join(variant["instructions"])
            if case.op == "gemm" and (case.dtype, capability) == ("s8", 100):
                assert "mma" in instructions  # Triton 3.7 gives it the older `mma.sync`.
            elif case.op == "gemm":
                assert (
                    ("mma" not in instructions) if case.dtype == "f32" else multiply in instructions
                )
            elif case.op != "launch":
                assert "ld.global.v" in instructions, case


def test_kernels_use_hoppers_tensor_cores_and_wide_loads(cuda_extra, tmp_path):
    names = (
        "matmul/gemm/bf16/4096x4096x4096",
        "unary/gelu/f32",
        "tensor/softmax",
        "tensor/attention",
    )
    check(90, catalog.select([f"{name}/{ON_GPU}" for name in names], 1), tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("capability", CARDS)
def test_every_case_compiles_for_every_generation(cuda_extra, tmp_path, capability):
    cases = [
        case
        for case in catalog.select([ON_GPU], 1)
        if case.op not in ("batched", "upload", "download") and case.params.get("k", 4096) == 4096
        if case.dtype != "fp8" or capability >= 89
    ]
    check(capability, cases, tmp_path)
