"""The Triton kernels, in Triton's interpreter; and the library's cases, on PyTorch's CPU."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchfleet.agent.node import NodeSettings
from benchfleet.kernels import catalog
from benchfleet.kernels.gpu.names import Adapter
from benchfleet.kernels.harness import WrongResult
from benchfleet.kernels.vector.target import Unsupported
from support.built_in import measure
from support.gpu_cases import checked

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Masked lanes compute too.

HERE = "device=software/backend=triton"
TYPES = ("f32", "tf32", "f16", "bf16", "s8", "fp8")
SMALL = {"unary": (5001,), "quantize": (5001,), "bandwidth": (70 << 10,)}
SHAPES = {"attention": (8, 320, 192), "launch": (), "batched": (2, 70, 40, 90)}


def small(case):
    return str(replace(case, shape=SHAPES.get(case.op, SMALL.get(case.suite, (5, 67, 141)))))


FAMILIES = sorted({small(case) for case in catalog.select([HERE], 1) if case.dtype != "bf16"})


@pytest.mark.parametrize("name", FAMILIES)
def test_each_case_matches_its_reference(native, name):
    checked(name)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([1, 3, 64, 1100, 16384, 20000]), st.sampled_from([1, 2, 32, 35]))
def test_every_variant_of_a_reduction_on_any_axis(native, length, inner):
    import torch

    from benchfleet.kernels.gpu.native import reductions

    x = torch.rand(2, length, inner if length < 2000 else 1, generator=torch.manual_seed(0)) + 90
    weights = torch.rand(length, 1)
    expected = {
        "sum": x.sum(1, keepdim=True),
        "softmax": x.softmax(1),
        "rmsnorm": x / x.square().mean(1, keepdim=True).sqrt() * weights,
    }
    for op, want in expected.items():
        for variant in reductions.variants(
            native.card, op, x, y := torch.empty_like(want), weights
        ):
            y.fill_(-1)
            variant()
            torch.testing.assert_close(y, want, rtol=1e-4, atol=0)


def test_every_variant_of_attention(native, monkeypatch):
    from benchfleet.kernels.gpu.native import attention

    for split in attention._SPLITS:
        monkeypatch.setattr(attention, "_SPLITS", [split])
        checked(f"tensor/attention/f16/4x1216x64/{HERE}")


def test_a_product_with_transfers_covers_every_band_of_rows(native, monkeypatch):
    monkeypatch.setattr("benchfleet.kernels.gpu.native.transfers._BAND_ROWS", 48)
    assert checked(f"matmul/batched/f32/2x65x20x30/{HERE}").counters == {"share of software": 1}


@pytest.mark.parametrize("dtype", ["f32", "f16", "s8"])
@pytest.mark.parametrize("shape", ["1x1x1", "1100x48x272"])  # The second has a partial band.
def test_every_variant_of_gemm_at_its_edges(native, dtype, shape):
    from benchfleet.kernels.gpu.native import gemm
    from benchfleet.kernels.gpu.native.card import Card
    from benchfleet.kernels.gpu.native.products import Product

    product = Product.of(native.card, catalog.parse(f"matmul/gemm/{dtype}/{shape}/{HERE}"))
    hopper = Card()
    hopper.capability, hopper.processors = (9, 0), 4
    variants = gemm.variants(hopper, dtype, product.a, product.b, product.c)
    kernels = {variant.kernel for variant in variants}
    assert len(kernels) == (1 if dtype == "f32" or shape == "1x1x1" else 2)
    for variant in variants:
        product.check(lambda _, variant=variant: variant())


@pytest.mark.parametrize("dtype", TYPES)
def test_the_library_multiplies_each_type_and_a_wrong_product_is_caught(native, dtype):
    from benchfleet.kernels.gpu.native.card import Card
    from benchfleet.kernels.gpu.native.products import Product, by_library

    card, case = (
        Card(),
        catalog.parse(f"matmul/torch/{dtype}/48x64x32/device=gpu"),
    )
    card.capability = (9, 0)
    assert by_library(card, case)(1) > 0
    product = Product.of(card, case)
    with pytest.raises(WrongResult):  # One step of k is missing.
        product.check(lambda _: product.c.copy_(product.a.float()[:, 1:] @ product.b.float()[1:]))


def test_what_a_card_lacks_is_skipped_with_the_reason(native):
    from benchfleet.kernels.gpu.native.products import Product

    with pytest.raises(Unsupported, match=r"fp8 needs compute capability 8\.9"):
        Product.of(
            SimpleNamespace(capability=(8, 6)), catalog.parse("matmul/torch/fp8/8x8x8/device=gpu")
        )


def test_pytorch_finds_a_card_by_its_uuid_whatever_its_order(native):
    from benchfleet.kernels.gpu.native.card import place_among

    seen = [SimpleNamespace(name="Twin", uuid=name) for name in "ba"]
    twin = Adapter("Twin (a driver)", "discrete", "Vulkan", "", "1:1", {})
    assert place_among(seen, replace(twin, uuid="GPU-a"), []) == 1
    assert [place_among(seen, twin, [twin] * earlier) for earlier in (0, 1)] == [0, 1]
    with pytest.raises(Unsupported, match="CUDA_VISIBLE_DEVICES"):
        place_among(seen, replace(twin, uuid="GPU-c"), [])


def test_the_cpu_and_the_native_back_end_share_a_product(native):
    name = "matmul/batched/f32/2x64x40x90/device=cpu+software/backend=triton"
    assert np.isclose(sum(checked(name).counters.values()), 1)


def test_a_worker_runs_both_back_ends_in_one_round(cuda_extra, device):
    names = [f"unary/gelu/f32/999/{ending}" for ending in (HERE, "device=software")]
    for measured in measure(NodeSettings(), names).content:
        assert measured.status == "ok", measured.reason
