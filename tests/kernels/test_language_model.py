"""The cases that stand for a language model's work: its weights, its norms and its attention."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchfleet.kernels import catalog
from benchfleet.kernels.harness import WrongResult
from benchfleet.kernels.matmul import cases, libraries, prepare_matmul, weights
from benchfleet.kernels.matmul.weight_layout import MatrixWeightLayout, WeightLayout
from benchfleet.kernels.tensor import prepare_tensor

TYPES = ["q4", "q8", "bf16"]


@pytest.mark.parametrize("dtype", TYPES)
def test_any_shape_of_weights_matches_the_reference(dtype, team):
    @settings(max_examples=15)
    @given(st.integers(1, 300), st.sampled_from([1, 8, 9, 21]), st.integers(1, 9))
    def check(rows, tokens, blocks):
        case = catalog.parse(f"matmul/prefill/{dtype}/{rows}x{tokens}x{32 * blocks}")
        assert prepare_matmul.prepare(case, team).sample(2) > 0

    check()


@pytest.mark.parametrize("dtype", TYPES)
def test_weights_are_right_on_a_matrix_unit_or_its_stand_in(dtype, team, monkeypatch):
    monkeypatch.setattr(
        WeightLayout, "best", lambda target, dtype, tokens: MatrixWeightLayout.of(target, dtype)
    )

    @settings(max_examples=10)
    @given(st.integers(1, 100), st.integers(1, 70), st.integers(1, 70))
    @example(20, 90, 301)  # Its tokens make several groups.
    def check(rows, tokens, blocks):
        case = catalog.parse(f"matmul/prefill/{dtype}/{rows}x{tokens}x{32 * blocks}")
        assert prepare_matmul.prepare(case, team).sample(2) > 0

    check()


@pytest.mark.parametrize(("dtype", "extreme"), [("q4", -8), ("q4", 7), ("q8", -128), ("q8", 127)])
def test_the_largest_weights_and_activations_do_not_saturate(dtype, extreme, team, monkeypatch):
    case = catalog.parse(f"matmul/prefill/{dtype}/70x8x64")
    made = weights.Weights.of(case)
    made.values[:], made.activations[:4], made.activations[4:] = extreme, 1, -1
    monkeypatch.setattr(weights.Weights, "of", lambda case: made)
    assert prepare_matmul.prepare(case, team).sample(1) > 0


def test_weights_that_are_packed_wrongly_get_no_time(team, monkeypatch):
    pack = WeightLayout.pack
    monkeypatch.setattr(
        WeightLayout, "pack", lambda self, values, scales: pack(self, values, scales[::-1])
    )
    with pytest.raises(WrongResult, match="off by"):
        prepare_matmul.prepare(catalog.parse("matmul/prefill/q4/70x1x64"), team)


def test_decoding_goes_through_more_weights_than_the_caches_hold(team, monkeypatch):
    case = catalog.parse("matmul/decode/q4/14336x1x4096")
    size = 14336 * 4096 * 18 // 32
    assert catalog.cost(case, 1).work == {"bytes/s": size}
    assert (case.params["m"], case.params["n"], case.params["k"]) == (14336, 1, 4096)
    assert prepare_matmul.prepare(case, team).least_calls * size >= 256 << 20
    monkeypatch.setattr(cases, "_cache_bytes", lambda cpus: 1152 << 20)
    assert weights.matrix_count(case, size, [0]) * size >= 4 * 1152 << 20


@pytest.mark.parametrize("op", ["softmax", "rmsnorm"])
def test_rows_of_any_length_match_the_reference(op, team):
    @settings(max_examples=20)
    @given(st.integers(1, 12), st.integers(1, 200) | st.sampled_from([4112, 50257]))
    def check(rows, length):
        case = catalog.parse(f"tensor/{op}/f32/{rows}x{length}x1")
        assert prepare_tensor.prepare(case, team).sample(1) > 0

    check()


def test_attention_is_right_however_the_threads_share_its_pages(team):
    @settings(max_examples=15)
    @given(st.integers(1, 3), st.integers(1, 7), st.sampled_from([64, 128, 256]))
    def check(groups, pages, size):
        case = catalog.parse(f"tensor/attention/f16/{4 * groups}x{64 * pages}x{size}")
        assert prepare_tensor.prepare(case, team).sample(2) > 0

    check()


def test_attention_that_differs_from_its_reference_gets_no_time(team, monkeypatch):
    softmax = prepare_tensor._softmax
    monkeypatch.setattr(
        prepare_tensor, "_softmax", lambda scores: softmax(scores * np.float64(1.01))
    )
    with pytest.raises(WrongResult, match="off by"):
        prepare_tensor.prepare(catalog.parse("tensor/attention/f16/4x128x64"), team)


@pytest.mark.parametrize(
    ("library", "name", "said"),
    [
        ("numpy", "matmul/blas/f32/64x64x64", "kernel, with OPENBLAS_L2_SIZE=1048576"),
        ("torch", "matmul/torch/bf16/128x128x128", "kernel"),
        ("onnxruntime", "matmul/onnxruntime/q4/4096x1x4096", "kernel"),
    ],
)
def test_a_library_is_checked_and_says_what_it_chose(library, name, said, team, monkeypatch):
    pytest.importorskip(library)
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    monkeypatch.setenv("OPENBLAS_L2_SIZE", "1048576")
    monkeypatch.setattr(libraries, "pin_library_threads", lambda team: None)
    assert said in libraries.prepare(catalog.parse(name), team).note
