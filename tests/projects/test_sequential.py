"""The sequential test, as a pure function."""

import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchfleet.agent.measure.messages import Reading
from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.analysis.paired import pair_ratio
from benchfleet.orchestrator.analysis.sequential import (
    FALSE_CLEARS,
    FEWEST_REPLICATES,
    Evidence,
    wealth,
)

RATIOS = st.lists(st.floats(-1, 1), min_size=2, max_size=60)


@given(st.integers(0, 60), st.data())
def test_no_bet_is_expected_to_gain_at_the_threshold(bets, data):
    means = data.draw(st.integers(0, bets))
    both = data.draw(st.integers(0, means))
    outcomes = [(means, both), (means, both), (means + 1, both), (means + 1, both + 1)]
    expected = sum(wealth(bets + 1, *counts) for counts in outcomes) / 4
    assert expected == pytest.approx(wealth(bets, means, both))
    assert wealth(0, 0, 0) == pytest.approx(1)


@pytest.mark.parametrize("goal", [20, 100])
def test_the_exact_chance_of_ever_reaching_a_goal_is_under_its_bound(goal):
    chances, reached = Counter({(0, 0): 1.0}), 0
    for bets in range(1, 81):
        earlier, chances = chances, Counter()
        for (means, both), chance in earlier.items():
            for counts in [(means, both), (means, both), (means + 1, both), (means + 1, both + 1)]:
                if wealth(bets, *counts) >= goal:
                    reached += chance / 4
                else:
                    chances[counts] += chance / 4
    assert 0.3 / goal < reached < 1 / goal


@given(st.integers(1, 60), st.data())
def test_a_better_outcome_never_pays_less(bets, data):
    means = data.draw(st.integers(0, bets - 1))
    both = data.draw(st.integers(0, means))
    outcomes = [(means, both), (means + 1, both), (means + 1, both + 1)]
    payouts = [wealth(bets, *counts) for counts in outcomes]
    assert payouts == sorted(payouts)


def test_the_fewest_replicates_are_just_enough():
    assert Evidence.of([0] * FEWEST_REPLICATES).interval(FALSE_CLEARS) == (0, 0)
    assert Evidence.of([0] * (FEWEST_REPLICATES - 2)).interval(FALSE_CLEARS)[1] == math.inf


@given(RATIOS)
def test_swapping_the_sides_mirrors_the_interval_and_more_certainty_widens_it(ratios):
    low, high = Evidence.of(ratios).interval(0.05)
    assert Evidence.of([-ratio for ratio in ratios]).interval(0.05) == (-high, -low)
    surer_low, surer_high = Evidence.of(ratios).interval(0.001)
    assert surer_low <= low and high <= surer_high


@given(RATIOS, st.floats(-1, 1))
def test_the_interval_leaves_out_just_the_thresholds_that_the_bets_beat(ratios, threshold):
    twos = Evidence.of(ratios).twos
    means = sum(sum(two) / 2 > threshold for two in twos)
    both = sum(min(two) > threshold for two in twos)
    is_beaten = wealth(len(twos), means, both) >= 20
    assert (Evidence.of(ratios).interval(0.05)[0] > threshold) == is_beaten


@pytest.mark.parametrize("first_side_gains", [0, 0.04])
def test_the_interval_holds_the_truth_at_every_look_under_heavy_tails(first_side_gains):
    chance, missed = random.Random(0), 0
    for _ in range(300):
        ratios = []
        for _ in range(20):
            bias, burst = chance.choice((-1, 1)) * first_side_gains, chance.choice((1, 1, 10))
            noise = [burst * 0.01 * math.tan(math.pi * chance.random()) for _ in range(2)]
            ratios += [noise[0] + bias, noise[1] - bias]
        looks = (Evidence.of(ratios[:end]).interval(0.05) for end in range(2, 41, 2))
        missed += any(not low <= 0 <= high for low, high in looks)
    assert missed < 30


def test_a_side_gains_nothing_from_having_more_samples():
    assert pair_ratio(Reading(TIME, [[2.0]]), Reading(TIME, [[2.0, 1.0]])) == 0
