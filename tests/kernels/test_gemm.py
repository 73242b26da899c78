import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchfleet.kernels import catalog
from benchfleet.kernels.harness import WrongResult, kernel_for
from benchfleet.kernels.matmul import prepare_matmul
from benchfleet.kernels.matmul.layout import Layout, MatrixLayout
from benchfleet.kernels.matmul.operands import Operands
from benchfleet.kernels.matmul.tiles import peak_routine
from benchfleet.kernels.vector.dtypes import DTYPES, S8, S32
from benchfleet.kernels.vector.product import Product
from benchfleet.kernels.vector.target import Target, Unsupported

SHAPES = st.tuples(
    st.integers(1, 70), st.integers(1, 40) | st.integers(500, 2200), st.integers(1, 200)
)


def multiplied(layout, shape, team, fill=None):
    operands = Operands.of(
        catalog.parse(f"matmul/gemm/{layout.dtype}/{'x'.join(map(str, shape))}"), team
    )
    if fill is not None:
        operands.a[:], operands.b[:] = fill
    prepare_matmul.gemm_sampler(layout, operands, team)(2)
    return operands


@pytest.mark.parametrize("dtype", ["f32", "f64", "f16", "bf16", "s8"])
def test_any_shape_matches_the_reference(dtype, team):
    layout = Layout.best(Target.of_process(), DTYPES[dtype])

    @given(SHAPES)
    def check(shape):
        multiplied(layout, shape, team).check()

    check()


MULTIPLY = """
import sys
from benchfleet.kernels import catalog
from benchfleet.kernels.harness import Placement, Team
from benchfleet.kernels.matmul import prepare_matmul

team = Team(Placement([int(sys.argv[1])]))
for dtype in sys.argv[2:]:
    prepare_matmul.prepare(catalog.parse(f"matmul/gemm/{dtype}/8x8x8"), team)  # It checks C.
    print(dtype)
"""


def test_kernels_that_two_processes_cached_stay_apart_in_a_third(tmp_path):
    cpu = min(os.sched_getaffinity(0)) if sys.platform == "linux" else 0
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for dtypes in (["f32"], ["f64"], ["f32", "f64"]):
        command = [sys.executable, "-c", MULTIPLY, str(cpu), *dtypes]
        assert subprocess.check_output(command, env=environment, text=True).split() == dtypes


def test_the_packing_for_vnni_is_exact(team):
    """Where the CPU lacks VNNI, the product's portable form stands in for the instruction."""
    if Target.of_process().has("dotprod"):
        pytest.skip("ARM's own dot product is signed on both sides")
    layout = Layout(Target.of_process(), S8, Product(S8, S32, depth=4, biased=True))

    @settings(max_examples=20)
    @given(SHAPES)
    def check(shape):
        multiplied(layout, shape, team).check()

    check()


@pytest.mark.parametrize("dtype", MatrixLayout.PRODUCTS, ids=str)
def test_the_tiles_for_a_matrix_unit_are_right_on_its_stand_in(dtype, team):
    layout = MatrixLayout(Target.of_process(), dtype, MatrixLayout.PRODUCTS[dtype])

    @settings(max_examples=20)
    @given(SHAPES)
    def check(shape):
        multiplied(layout, shape, team).check()

    check()
    multiplied(layout, (300, 2200, 64), team).check()  # Whole tiles, which add to C in place.
    multiplied(layout, (192, 1152, 40), team).check()  # Each thread reads A where it lies.
    peak = kernel_for(peak_routine, layout)
    assert prepare_matmul._prepare_peak(peak, layout.product.total, team).sample(1) > 0


def test_where_amx_is_refused_a_product_runs_without_it_and_says_so(team, monkeypatch):
    if not Target.of_process().has("amx"):
        pytest.skip("this CPU has no AMX")
    monkeypatch.setattr(prepare_matmul, "request_permission", lambda: "it is forbidden")
    case = catalog.parse("matmul/gemm/s8/23x70x75")
    assert "matrix unit (AMX), as it is forbidden" in prepare_matmul.prepare(case, team).note
    with pytest.raises(Unsupported, match="forbidden"):
        prepare_matmul.prepare(case.with_settings(isa="amx"), team)


def test_what_lies_past_the_last_row_of_b_is_not_read(team):
    a, c = np.ones((9, 5), np.float32), np.zeros((9, 70), np.float32)
    b = np.vstack([np.ones((5, 70)), np.full((4, 70), np.nan)], dtype=np.float32)[:5]
    layout = Layout.best(Target.of_process(), DTYPES["f32"])
    prepare_matmul.gemm_sampler(layout, Operands(a, b, c), team)(1)
    assert (c == 5).all()


@pytest.mark.parametrize("fill", [(-128, -128), (127, -128), (127, 127)])
def test_s8_does_not_saturate(fill, team):
    layout = Layout.best(Target.of_process(), S8)
    assert (multiplied(layout, (9, 3000, 70), team, fill).c == 3000 * fill[0] * fill[1]).all()


@pytest.mark.parametrize(
    ("dtype", "error"), [("f32", 1e-3), ("f64", 1e-10), ("f16", 0.1), ("s8", 1), ("f32", np.nan)]
)
def test_one_wrong_element_fails_the_check(dtype, error, team):
    operands = multiplied(Layout.best(Target.of_process(), DTYPES[dtype]), (20, 30, 40), team)
    operands.c[3, 5] += error
    with pytest.raises(WrongResult, match="off by"):
        operands.check()


def test_a_batch_shares_one_right_hand_matrix(team):
    case = catalog.parse("matmul/batched/f32/3x10x20x30")
    assert Operands.of(case, team).c.shape == (30, 30)
    assert catalog.cost(case, 1).work == {"flop/s": 2 * 3 * 10 * 20 * 30}
    assert prepare_matmul.prepare(case, team).sample(1) > 0
