"""The kernels at each instruction-set level: x86 on the host, and ARM under emulation."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from benchfleet.agent.measure.describe import describe
from benchfleet.agent.measure.messages import Status
from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog
from benchfleet.kernels.fingerprint import fingerprint
from benchfleet.kernels.vector.target import LEVEL_NAMES, Target, Unsupported
from support import built_in, needs
from support.marks import exhaustive

HOST = [(None, level) for level in LEVEL_NAMES]
OLD_HOSTS = [(None, "scalar"), (None, "sse4.2")]
NEW_HOSTS = [setup for setup in HOST if setup not in OLD_HOSTS]
EMULATED = [("cortex-a72", "neon"), ("max", "neon-i8mm")]
MORE_EMULATED = [("neoverse-n1", "neon-dot"), ("cortex-a72", "scalar")]

ONE_OF_EACH = [
    "bandwidth/triad/6KiB",
    "unary/sigmoid/f16/1001",
    "quantize/requantize/s32-u8/1001/threads=2",
    "matmul/gemm/s8/23x70x75",
]
SHAPES = ["64x64x64", "23x70x75", "37x2100x19", "9x100x1"]
GEMM_TYPES = ("f32", "f64", "f16", "bf16", "s8")
QUANTIZED_SIZES = {"block": (1056, 1000032), "channel": ("3x77", "301x1001")}
EVERY_KERNEL = [
    *(
        f"bandwidth/{op}/{size}"
        for op in ("read", "write", "copy", "triad", "latency")
        for size in ("1.5KiB", "6MiB")
    ),
    *map(str, catalog.SUITES["unary"].cases[::2]),
    *(
        f"quantize/{case.op}/{case.dtype}/{size}"
        for case in catalog.SUITES["quantize"].cases[::2]
        for size in QUANTIZED_SIZES.get(case.op, (1001, 1000001))
    ),
    *(f"matmul/gemm/{dtype}/{shape}" for dtype in GEMM_TYPES for shape in SHAPES),
    *(str(case) for case in catalog.SUITES["matmul"].cases if case.op == "peak"),
    *(
        f"matmul/prefill/{dtype}/70x{tokens}x96"
        for dtype in ("q4", "q8", "bf16")
        for tokens in (1, 2, 3, 21)
    ),
    *(
        f"tensor/{op}/f32/{shape}"
        for op in ("softmax", "rmsnorm")
        for shape in ("3x77x1", "90x4112x1")
    ),
    "tensor/attention/f16/8x192x64/threads=2",
    "matmul/batched/f32/3x20x30x40/threads=2",
]


@pytest.fixture
def setup(request, tmp_path):
    """A node that runs one level, and that level's target."""
    cpu, level = request.param
    node = NodeSettings()
    if cpu:
        node = replace(node, python=needs.emulated_python(cpu, tmp_path))
    machine = describe(node)
    try:
        return node, machine, Target.choose(machine.cpu.arch, machine.cpu.features, level)
    except Unsupported as reason:
        assert not cpu
        pytest.skip(f"{level}: {reason}")


def each(setups):
    return pytest.mark.parametrize(
        "setup", setups, indirect=True, ids=lambda pair: f"{pair[0] or 'host'}-{pair[1]}"
    )


def measure(setup, names):
    node, _, target = setup
    cases = [catalog.parse(name).with_settings(isa=target.level.name) for name in names]
    outcomes = built_in.measure(node, map(str, cases), timeout=900).content
    assert [(done.case, done.reason) for done in outcomes if done.status != Status.OK] == []


@each([*NEW_HOSTS, *exhaustive([*OLD_HOSTS, *EMULATED, *MORE_EMULATED])])
def test_vector_operations(setup):
    node, _, target = setup
    variables = target.environment() | {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(needs.REPOSITORY / ".venv/src"),
        "NUMBA_CACHE_DIR": str(Path(node.cache, "operations", fingerprint(), str(target))),
    }
    script = Path(__file__).parent / "vector/check_operations.py"
    done = subprocess.run([node.python, script], env=variables, capture_output=True, text=True)
    assert done.stdout.endswith("all passed\n"), done.stdout + done.stderr


@each([*HOST, *exhaustive(EMULATED[:1]), *EMULATED[1:]])
def test_a_kernel_of_each_suite(setup):
    measure(setup, ONE_OF_EACH)


@each([*NEW_HOSTS, *exhaustive(OLD_HOSTS)])
def test_four_bit_weights(setup):
    measure(setup, ["matmul/prefill/q4/70x3x96/threads=2", "matmul/prefill/q4/70x9x96"])


@each(exhaustive([*HOST, *EMULATED, *MORE_EMULATED]))
def test_every_kernel(setup):
    measure(setup, EVERY_KERNEL)


@pytest.mark.parametrize(("cpu", "level"), [*EMULATED, MORE_EMULATED[0]])
def test_an_emulated_node_has_the_guests_features_not_the_hosts(cpu, level, tmp_path):
    found = describe(NodeSettings(python=needs.emulated_python(cpu, tmp_path))).cpu
    assert Target.choose(found.arch, found.features).level.name == level
