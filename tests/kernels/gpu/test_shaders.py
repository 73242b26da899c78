"""Every shader, on the software adapter."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, mutually_broadcastable_shapes

from benchfleet.kernels import catalog
from benchfleet.kernels.case import Case
from benchfleet.kernels.gpu import split, tensor
from benchfleet.kernels.gpu.webgpu import backend
from benchfleet.kernels.gpu.webgpu.geometry import Limits
from benchfleet.kernels.gpu.webgpu.timestamps import believable
from benchfleet.kernels.harness import WrongResult
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.vector.target import Unsupported
from support.gpu_cases import checked

SMALL = {"unary": (70_001,), "quantize": (70_001,), "bandwidth": (70 << 10,)}
FAMILIES = sorted(
    {
        str(replace(case, shape=SMALL.get(case.suite, (3, 130, 67, 201)[-len(case.shape) :])))
        for case in catalog.select(["device=software"], 1)
        if case.op not in ("torch", "launch")
    }
    | {"bandwidth/launch/device=software"}
)
few = settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])


def floats(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


@pytest.fixture
def cramped(webgpu, device, monkeypatch):
    """With limits that small shapes pass."""
    monkeypatch.setattr(device, "limits", Limits(workgroup=4, groups=11))
    return webgpu


@pytest.mark.parametrize("name", FAMILIES)
def test_each_case_matches_its_reference(device, name):
    checked(name)


@pytest.mark.full
@pytest.mark.parametrize("case", catalog.select(["device=software"], 1), ids=str)
def test_each_case_matches_at_its_listed_size(device, case):
    if case.op == "torch" or case.params.get("k") == 4096 or case.size == "1GiB":
        pytest.skip("needs a real GPU")
    checked(str(case))


@pytest.mark.parametrize("name", ["unary/sigmoid/f16/99", "quantize/quantize/f32-u8/999"])
def test_a_wrong_shader_is_caught(device, monkeypatch, name):
    op = name.split("/")[1]
    monkeypatch.setitem(backend.FORMULAS, op, f"0.98 * ({backend.FORMULAS[op]})")
    with pytest.raises(WrongResult):
        checked(f"{name}/device=software")


@few
@given(mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=5, max_side=4))
def test_any_broadcast_past_the_devices_limits(cramped, shapes):
    rank = len(shapes.result_shape)
    a, b = (floats(*[1] * (rank - len(shape)), *shape) for shape in shapes.input_shapes)
    cramped.broadcast("mul", a, b, c := np.empty_like(a * b))
    np.testing.assert_array_equal(c, a * b)


@few
@given(array_shapes(max_dims=4, max_side=9), st.data())
def test_any_axis_past_the_devices_limits(cramped, shape, data):
    x, axis = floats(*shape), data.draw(st.integers(0, len(shape) - 1))
    sums, powers = x.sum(axis, keepdims=True), np.exp(x)
    cramped.reduce("sum", x, y := np.empty_like(sums), axis)
    np.testing.assert_allclose(y, sums, atol=1e-5)
    cramped.reduce("softmax", 99 + x, y := np.empty_like(x), axis)
    np.testing.assert_allclose(y, powers / powers.sum(axis, keepdims=True), rtol=1e-4)


@pytest.mark.parametrize("workgroup", backend._REDUCING)
@pytest.mark.parametrize("shape", [(2, 20_000, 1), (2, 4099, 1), (3, 700, 36), (2, 530, 7)])
def test_every_variant_of_a_reduction_past_what_it_holds(webgpu, monkeypatch, workgroup, shape):
    monkeypatch.setattr(backend, "_REDUCING", [workgroup])
    for op in ("sum", "softmax"):
        tensor.prepare(Case("tensor", op, "f32", shape), webgpu)


@pytest.mark.parametrize("each", backend._MAPPED_EACH)
@pytest.mark.parametrize("count", [1, 37, 1001])
def test_every_variant_of_a_map_past_the_devices_limits(cramped, monkeypatch, each, count):
    monkeypatch.setattr(backend, "_MAPPED_EACH", [each])
    cramped.map("neg", x := floats(count), y := np.empty_like(x))
    np.testing.assert_array_equal(y, -x)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (128, 8, 128), (1600, 9, 3), (2, 500, 1500)])
def test_gemm_at_its_edges(cramped, m, k, n):
    operands = Operands(floats(m, k), floats(k, n), floats(m, n))
    cramped.product_with_transfers(operands)(1)
    np.testing.assert_allclose(operands.c, operands.a @ operands.b, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "message"),
    [("bandwidth/upload/8GiB", "allows"), ("matmul/gemm/f32/1x600000x1", "ends loops")],
)
def test_what_the_device_cannot_do_is_skipped(device, name, message):
    with pytest.raises(Unsupported, match=message):
        checked(f"{name}/device=software")


@pytest.mark.parametrize(("on_device", "used"), [(0.09, 0.09), (0, 0.1), (0.002, 0.1), (4, 0.1)])
def test_a_timestamp_that_the_hosts_clock_belies_is_not_used(on_device, used):
    assert believable(on_device, on_host=0.1) == used


def test_the_cpu_and_two_logical_devices_share_a_product(device):
    counters = checked("matmul/batched/f32/4x64x96x80/device=cpu+software+software2").counters
    assert list(counters) == ["share of cpu", "share of software", "share of software2"]
    assert sum(counters.values()) == pytest.approx(1)


def test_the_split_follows_the_members_speeds_and_they_work_at_once():
    together = Barrier(2, timeout=60)

    def member(seconds_a_row):
        def load(part):
            def sample(repeats):
                if len(part.a) < 4096:
                    together.wait()
                np.matmul(part.a, part.b, out=part.c)
                return seconds_a_row * len(part.a)

            return sample

        return load

    operands = Operands(floats(4096, 2), floats(2, 2), floats(4096, 2))
    with ThreadPoolExecutor() as pool:
        workload = split.prepare(operands, {"cpu": member(3), "gpu": member(1)}, pool)
    assert workload.counters == {"share of cpu": 0.25, "share of gpu": 0.75}


def test_the_fastest_member_works_alone_if_the_others_hold_it_up():
    def member(alone, shared):
        def load(part):
            def sample(repeats):
                np.matmul(part.a, part.b, out=part.c)
                return len(part.a) * (alone if len(part.a) == 4096 else shared)

            return sample

        return load

    operands = Operands(floats(4096, 2), floats(2, 2), floats(4096, 2))
    with ThreadPoolExecutor() as pool:
        workload = split.prepare(operands, {"cpu": member(6, 6), "gpu": member(1, 2)}, pool)
    assert workload.counters == {"share of cpu": 0, "share of gpu": 1}


@given(
    st.integers(1, 5000),
    st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=5),
    st.integers(1, 128),
)
def test_shares_part_the_rows(rows, speeds, multiple):
    parts = split.split_rows(rows, speeds, multiple)
    assert [row for part in parts for row in range(part.start, part.stop)] == list(range(rows))
