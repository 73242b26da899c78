"""What keeps a GPU's time true: copies of the data, batches, and the wait for the device."""

from dataclasses import replace

import numpy as np
import pytest

from benchfleet.kernels import catalog
from benchfleet.kernels.gpu import bandwidth, names, timing
from benchfleet.kernels.gpu.names import Adapter
from benchfleet.kernels.gpu.webgpu import waiting
from benchfleet.kernels.gpu.webgpu.device import Device
from support.gpu_cases import checked

MIB = 1 << 20
CARD = Adapter("Card", "discrete", "Vulkan", "", "10de:abcd", {}, memory_bytes=80 << 30)


def test_no_listed_case_fits_the_largest_cache_but_the_small_copies():
    for case in catalog.select(["device=gpu/backend=triton"], 1):
        if case.suite != "bandwidth":
            footprint = catalog.cost(case, 1).footprint
            assert footprint * timing.copies_needed(CARD, footprint) >= 4 * 256 * MIB, case


def test_copies_leave_most_of_a_small_card_free_and_are_few_for_tiny_data():
    assert timing.copies_needed(replace(CARD, memory_bytes=2 << 30), 64 * MIB) == 8
    assert timing.copies_needed(CARD, 8 << 30) == 1
    assert timing.copies_needed(CARD, 8) == 256


@pytest.mark.parametrize(("size", "rotates"), [("64MiB", False), ("256MiB", True)])
def test_only_a_copy_that_is_meant_to_show_the_cache_stays_in_place(size, rotates):
    class Recording:
        def require_buffer(self, size):
            pass

        def map(self, op, inputs, outputs, *, rotate):
            outputs[:] = inputs
            return rotate

    case = catalog.parse(f"bandwidth/copy/{size}/device=gpu")
    assert bandwidth.prepare(case, Recording()) is rotates


@pytest.fixture
def three_copies(monkeypatch):
    """Of a map's 1,024 floats in and out."""
    monkeypatch.setitem(names.ROTATED_BYTES, names.SOFTWARE, 3 * 8192)


def test_a_shaders_calls_go_through_every_copy(webgpu, device, three_copies, monkeypatch):
    made = []
    monkeypatch.setattr(
        device, "copies", lambda buffers: made.extend(Device.copies(device, buffers)) or made
    )
    x = np.arange(1024, dtype=np.float32)
    sample = webgpu.map("neg", x, np.empty_like(x))
    for _, output in made:
        device.clear(output)
    sample(3)
    assert len(made) == 3
    for _, output in made:
        device.reader(output, y := np.empty_like(x))()
        np.testing.assert_array_equal(y, -x)


def test_a_triton_kernels_calls_go_through_every_copy(native, three_copies, monkeypatch):
    made, copies = [], native.card.copies
    monkeypatch.setattr(
        native.card, "copies", lambda *tensors: made.extend(copies(*tensors)) or made
    )
    x = np.arange(1024, dtype=np.float32)
    sample = native.map("neg", x, np.empty_like(x))
    for _, output in made:
        output.zero_()
    sample(3)
    assert len({output.data_ptr() for _, output in made}) == 3
    for _, output in made:
        np.testing.assert_array_equal(output.numpy(), -x)


@pytest.mark.parametrize(("call_seconds", "count"), [(1.0, 1), (1e-4, 64), (1e-7, 2048)])
def test_a_batch_outweighs_its_submission(call_seconds, count):
    assert timing.batch_size(lambda calls: 2e-4 + calls * call_seconds) == count


def test_the_fastest_variant_wins_on_a_card_that_slows_down():
    slowdown = iter(np.linspace(1, 2, 100))

    def variant(seconds):
        return lambda calls: calls * seconds * next(slowdown)

    assert timing.fastest_index([variant(0.0105), variant(0.0108), variant(0.01)]) == 2


def test_spinning_waits_for_the_work_and_never_lets_wgpu_sleep(device, monkeypatch):
    blocking, spans, lib = [], [], waiting.lib

    class Watched:
        def __getattr__(self, name):
            return getattr(lib, name)

        def wgpuDevicePoll(self, handle, block, index):
            blocking.append(block)
            return lib.wgpuDevicePoll(handle, block, index)

    monkeypatch.setattr(waiting, "lib", Watched())
    monkeypatch.setattr(device, "_waiter", waiting.QueueWaiter(device.handle, spin=True))
    monkeypatch.setattr(
        "benchfleet.kernels.gpu.webgpu.timestamps.believable",
        lambda on_device, on_host: spans.append((on_device, on_host)) or on_host,
    )
    checked("matmul/gemm/f32/256x256x256/device=software")
    assert blocking and not any(blocking)
    assert spans and all(0 < on_device <= on_host for on_device, on_host in spans)
