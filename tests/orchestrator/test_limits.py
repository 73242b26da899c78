import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.kernels import catalog
from benchfleet.kernels.bandwidth.cases import SIZES
from benchfleet.kernels.case import format_bytes
from benchfleet.kernels.matmul.cases import NO_MATRIX_UNIT
from benchfleet.kernels.suite import DIVISIONS, MULTIPLIES, OPERATIONS
from benchfleet.orchestrator.analysis.caches import cache_levels, memory_case, memory_read
from benchfleet.orchestrator.analysis.roofline import Rooflines
from benchfleet.orchestrator.analysis.summary import summarise
from benchfleet.orchestrator.model.options import BUILT_IN
from benchfleet.orchestrator.model.results import Result


def result(name, rate, node="a", threads=1, **fields):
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
        "features": frozenset(),
    }
    blank = dict.fromkeys(Result.__dataclass_fields__)
    return Result(**blank | known | fields | {"value": value, "rates": rates, "threads": threads})


ROOFS = Rooflines(
    [
        result("bandwidth/read/16KiB", 200e9),
        result("bandwidth/copy/16KiB", 250e9),
        result("bandwidth/read/1MiB", 40e9),
        result("bandwidth/read/8MiB/threads=all", 30e9, threads=2),
        result("bandwidth/read/4MiB/threads=all", 32e9, threads=2),
        result("bandwidth/read/256MiB", 10e9),
        result("bandwidth/read/256MiB/threads=all", 18e9, threads=2),
        result("matmul/peak/f32", 100e9),
        result("matmul/peak/s8", 400e9),
        result("matmul/peak/add", 80e9),
        result("matmul/peak/divide", 5e9),
    ],
    {},
)


def test_a_streaming_kernel_is_set_against_the_best_bandwidth_at_its_size():
    limit = ROOFS.limit(result("unary/abs/f32/3840", 125e9, counters={OPERATIONS: 1}))
    assert (limit.source, limit.share) == ("bandwidth at 16KiB", pytest.approx(0.5))


@pytest.mark.parametrize(
    ("counters", "source", "share"),
    [
        ({MULTIPLIES: 10, OPERATIONS: 12}, "f32 peak", 0.8),
        ({MULTIPLIES: 4, DIVISIONS: 1, OPERATIONS: 12}, "division peak", 0.8),
        ({MULTIPLIES: 4, OPERATIONS: 18}, "vector instruction peak", 0.9),
    ],
)
def test_a_map_that_computes_much_is_set_against_the_peak_that_binds_it(counters, source, share):
    limit = ROOFS.limit(result("unary/sigmoid/f32/3840", 4e9 * 8, counters=counters))
    assert (limit.source, limit.share) == (source, pytest.approx(share))


def test_a_kernel_far_from_its_bandwidth_has_no_limit_if_its_instructions_are_not_known():
    assert ROOFS.limit(result("unary/sigmoid/f32/3840", 32e9)) is None
    assert ROOFS.limit(result("unary/abs/f32/3840", 240e9)).source == "bandwidth at 16KiB"


def test_one_cores_weights_are_set_against_one_cores_memory_whatever_the_matrixs_size():
    limit = ROOFS.limit(result("matmul/decode/q4/4096x1x4096", 9e9))
    assert (limit.source, limit.share) == ("memory read", pytest.approx(0.9))


def test_weights_have_no_limit_from_a_sweep_that_fits_the_cache():
    roofs = Rooflines(
        [result("bandwidth/read/256MiB", 10e9)], {(None, "performance"): {"l3": 2**28}}
    )
    assert roofs.limit(result("matmul/decode/q4/4096x1x4096", 9e9)) is None


def test_a_product_that_left_amx_unused_is_not_set_against_its_peak():
    before = result("matmul/gemm/s8/1024x1024x1024", 100e9, reason=f"{NO_MATRIX_UNIT} (AMX)")
    assert ROOFS.limit(before) is None
    assert ROOFS.limit(replace(before, reason=None)).source == "s8 peak"


def test_the_memory_figure_is_the_latest_and_not_of_many_caches_together():
    old, new = (
        result(f"bandwidth/read/{mib}MiB", 1e9, run=run) for mib, run in ((1024, 1), (256, 2))
    )
    assert memory_read({1 << 30: old, 1 << 28: new}, CACHES) is new
    spread_out = result("bandwidth/read/2MiB/threads=all", 1e12, threads=96)
    assert memory_read({2 << 20: spread_out}, CACHES) is None


def test_a_limit_that_is_passed_by_far_is_not_shown():
    assert ROOFS.limit(result("matmul/blas/f32/512x512x512", 120e9)) is None
    assert ROOFS.limit(result("matmul/gemm/s8/1024x1024x1024", 2000e9)) is None


def test_gemm_is_bound_by_the_peak_and_a_matrix_times_a_vector_by_bandwidth():
    assert ROOFS.limit(result("matmul/gemm/f32/512x512x512", 80e9)).share == pytest.approx(0.8)
    limit = ROOFS.limit(result("matmul/gemm/f32/512x512x1", 10e9))
    assert (limit.source, limit.share) == ("bandwidth at 1MiB", pytest.approx(0.5, rel=0.01))


def test_more_threads_than_cores_have_the_limit_of_all_cores():
    limit = ROOFS.limit(result("quantize/quantize/f32-u8/4194304/threads=4", 24e9, threads=4))
    assert limit.share == pytest.approx(0.8)


def test_there_is_no_limit_from_another_node_size_or_type():
    assert ROOFS.limit(result("unary/abs/f32/3840", 1e9, node="b")) is None
    assert ROOFS.limit(result("unary/abs/f32/100000000", 1e9)) is None
    assert ROOFS.limit(result("matmul/gemm/f64/512x512x512", 1e9)) is None


def curve_of(rate_at, sizes=SIZES):
    return {size: result(f"bandwidth/read/{format_bytes(size)}", rate_at(size)) for size in sizes}


CACHES = {"l1d": 48 << 10, "l2": 1 << 20, "l3": 32 << 20}


@pytest.mark.parametrize("seed", range(10))
def test_levels_have_the_reported_sizes_and_end_where_a_noisy_curve_does(seed):
    steps, noise = {48 << 10: 300, 768 << 10: 120, 12 << 20: 45, 1 << 40: 20}, random.Random(seed)

    def rate_at(size):
        return next(it for edge, it in steps.items() if size <= edge) * noise.uniform(0.93, 1.03)

    levels = cache_levels(curve_of(rate_at), CACHES)
    assert [level.name for level in levels] == ["L1", "L2", "L3", "memory"]
    assert [level.size for level in levels] == [*CACHES.values(), None]
    assert [level.end for level in levels] == [*list(steps)[:-1], None]
    assert [level.bandwidth for level in levels] == pytest.approx(list(steps.values()), rel=0.08)


def test_a_level_that_is_as_fast_as_the_next_keeps_its_size_and_has_no_end():
    curve = curve_of(lambda size: 200 if size <= 48 << 10 else 90 if size <= 16 << 20 else 30)
    _, second, third, _ = cache_levels(curve, CACHES)
    assert (second.name, second.size, second.end) == ("L2", 1 << 20, None)
    assert (third.name, third.end) == ("L3", 16 << 20)


def test_part_of_a_curve_or_unknown_caches_give_no_levels():
    assert cache_levels(curve_of(lambda size: 1e9, SIZES[:12]), CACHES) == []
    assert cache_levels(curve_of(lambda size: 1e9), {}) == []


@given(st.integers(0, 1200 << 20), st.none() | st.integers(1, 200))
def test_only_a_sweep_well_past_the_caches_is_taken_for_memory(cache, cores):
    name, caches = memory_case({"l3": cache}, cores), {"l3": cache}
    size, sweep = catalog.parse(name).params["bytes"], result(name, 1e9, threads=cores or 1)
    assert memory_read({size: sweep}, caches) is sweep
    assert memory_read({size: sweep}, {"l3": size * (cores or 1) // 2}) is None


@given(st.lists(st.floats(1, 2), min_size=4, max_size=9), st.floats(3, 1e9))
def test_one_bad_round_does_not_carry_the_value_away(values, outlier):
    value, spread = summarise([*values, outlier])
    assert 1 <= value <= 2 and spread <= 1.5
