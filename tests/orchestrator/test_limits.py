import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.kernels import catalog
from benchfleet.kernels.bandwidth.cases import SIZES
from benchfleet.orchestrator.analysis.caches import cache_levels
from benchfleet.orchestrator.analysis.roofline import Rooflines
from benchfleet.orchestrator.analysis.summary import summarise
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result


def result(name, rate, node="a", threads=1):
    case = catalog.parse(name)
    work = catalog.cost(case, threads).work
    value = work.get("bytes/s", max(work.values())) / rate
    rates = {unit: amount / value for unit, amount in work.items()}
    known = {
        "project": BUILT_IN,
        "case": name,
        "suite": case.suite,
        "params": case.params,
        "node": node,
    }
    blank = dict.fromkeys(Result.__dataclass_fields__)
    return Result(**blank | known | {"value": value, "rates": rates, "threads": threads})


ROOFS = Rooflines(
    [
        result("bandwidth/read/16KiB", 200e9),
        result("bandwidth/copy/16KiB", 250e9),
        result("bandwidth/read/1MiB", 40e9),
        result("bandwidth/read/8MiB/threads=all", 30e9, threads=2),
        result("bandwidth/read/4MiB/threads=all", 32e9, threads=2),
        result("matmul/peak/f32", 100e9),
    ]
)


def test_a_streaming_kernel_is_set_against_the_best_bandwidth_at_its_size():
    limit = ROOFS.limit(result("unary/abs/f32/3840", 125e9))
    assert (limit.source, limit.share) == ("bandwidth at 16KiB", pytest.approx(0.5))


def test_gemm_is_bound_by_the_peak_and_a_matrix_times_a_vector_by_bandwidth():
    assert ROOFS.limit(result("matmul/gemm/f32/512x512x512", 80e9)).share == pytest.approx(0.8)
    limit = ROOFS.limit(result("matmul/gemm/f32/512x512x1", 10e9))
    assert (limit.source, limit.share) == ("bandwidth at 1MiB", pytest.approx(0.5, rel=0.01))


def test_more_threads_than_cores_have_the_limit_of_all_cores():
    limit = ROOFS.limit(result("quantize/quantize/f32-u8/4194304/threads=4", 15e9, threads=4))
    assert limit.share == pytest.approx(0.5)


def test_there_is_no_limit_from_another_node_size_or_type():
    assert ROOFS.limit(result("unary/abs/f32/3840", 1e9, node="b")) is None
    assert ROOFS.limit(result("unary/abs/f32/100000000", 1e9)) is None
    assert ROOFS.limit(result("matmul/gemm/f64/512x512x512", 1e9)) is None


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "steps",
    [
        {48 << 10: 300, 1 << 20: 120, 24 << 20: 45, 1 << 40: 20},
        {128 << 10: 150, 12 << 20: 90, 1 << 40: 58},
    ],
)
def test_cache_levels_are_found_in_a_noisy_curve(steps, seed):
    noise = random.Random(seed)
    curve = {
        size: next(it for edge, it in steps.items() if size <= edge) * noise.uniform(0.93, 1.03)
        for size in SIZES
    }
    curve[1024] /= 2  # Loop overhead.
    levels = cache_levels(curve)
    assert [level.size for level in levels] == [*list(steps)[:-1], None]
    assert [level.bandwidth for level in levels] == pytest.approx(list(steps.values()), rel=0.08)


def test_a_first_plateau_too_large_for_l1_is_not_called_that():
    curve = {size: 80 if size <= 1 << 19 else 50 if size <= 1 << 23 else 15 for size in SIZES}
    assert [level.name for level in cache_levels(curve)] == ["L1 and L2", "L3", "memory"]


def test_part_of_a_curve_gives_no_levels():
    assert cache_levels(dict.fromkeys(SIZES[:20], 1e9)) == []


@given(st.lists(st.floats(1, 2), min_size=4, max_size=9), st.floats(3, 1e9))
def test_one_bad_round_does_not_carry_the_value_away(values, outlier):
    value, spread = summarise([*values, outlier])
    assert 1 <= value <= 2 and spread <= 1.5
