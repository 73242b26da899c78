import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.orchestrator.analysis.changes.find import find_changes
from support.histories import noisy

SEEDS = range(20)


def places(values):
    return [change.index for change in find_changes(values)]


@pytest.mark.parametrize("index", [3, 20, 50, 97])
def test_a_clear_step_is_found_where_it_is_with_its_size(index):
    for seed in SEEDS:
        (change,) = find_changes(noisy(100, seed, **{f"at{index}": 0.2}))
        assert (change.index, change.drift, change.size) == (
            index,
            False,
            pytest.approx(0.2, abs=0.03),
        )


def test_one_or_two_outliers_are_not_a_change_wherever_they_are():
    for index in (0, 1, 40, 97, 98, 99):
        values = noisy(100, index)
        values[index : index + 2] *= 5
        assert places(values) == []


def test_heavy_tails_slow_noise_and_two_speeds_raise_few_alarms():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        slow_noise = np.convolve(random.normal(0, 0.01, 130), 0.6 ** np.arange(31), "valid")
        for logs in (
            0.01 * random.standard_t(2, 100),
            slow_noise,
            random.normal(0, 0.005, 100) + 0.06 * (random.random(100) < 0.15),
        ):
            alarms += len(places(np.exp(logs)))
    assert alarms <= 15  # In 30,000 points.


def test_a_regression_that_was_fixed_is_marked_and_one_that_was_half_fixed_is_not():
    fixed = find_changes(noisy(100, at30=0.25, at45=-0.2))
    assert [(change.index, change.undone) for change in fixed] == [(30, True), (45, False)]
    half_fixed = find_changes(noisy(100, at30=0.25, at45=-0.1))
    assert [change.undone for change in half_fixed] == [False, False]


@pytest.mark.parametrize("total", [0.1, 0.5, -0.3])
def test_a_slow_drift_is_one_finding(total):
    for seed in SEEDS:
        (change,) = find_changes(
            noisy(100, seed) * (1 + total * np.clip((np.arange(100) - 15) / 70, 0, 1))
        )
        assert change.drift and change.size == pytest.approx(total, rel=0.25)


def test_two_steps_in_one_direction_stay_two():
    assert places(noisy(100, at30=0.1, at60=0.1)) == [30, 60]


def test_a_long_series_has_each_step_once():
    wanted = list(range(37, 3000, 113))
    steps = {f"at{index}": 0.2 * (-1) ** index for index in wanted}
    assert places(noisy(3000, **steps)) == wanted


def test_exact_counts_show_a_small_step_and_no_false_one():
    assert places(np.array([1000.0] * 20 + [1010.0] * 5)) == [20]
    assert places(np.full(50, 7.0)) == []


@given(st.lists(st.floats(1e-30, 1e30) | st.sampled_from([1.0, 2.0]), max_size=200))
def test_any_positive_series_gives_ordered_changes_within_it(values):
    found = find_changes(np.array(values))
    assert [change.index for change in found] == sorted({change.index for change in found})
    for change in found:
        assert 0 < change.earliest <= change.index <= change.latest < len(values)


@given(st.integers(0, 1000), st.floats(1e-9, 1e9))
def test_the_unit_does_not_matter(seed, factor):
    values = noisy(60, seed, at30=0.1)
    assert places(values * factor) == places(values) == places(1 / values)
