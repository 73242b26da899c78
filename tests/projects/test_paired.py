"""The gate's statistics, on made-up pairs."""

import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchfleet.agent.projects.messages import Listed, Timing
from benchfleet.orchestrator.analysis.paired import Estimate, pair_ratio
from benchfleet.orchestrator.gate import stages, verdicts
from benchfleet.orchestrator.gate.work import absorb
from benchfleet.orchestrator.records import GateTerms, Trial


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=40))
def test_the_centre_is_scipys_trimmed_mean_and_swapping_sides_mirrors_it(ratios):
    share = (int(0.3 * (len(ratios) - 3)) + 0.01) / len(ratios)
    found, swapped = Estimate.of(ratios), Estimate.of([-it for it in ratios])
    assert found.centre == pytest.approx(stats.trim_mean(ratios, share), abs=1e-12)
    assert (swapped.centre, swapped.error) == pytest.approx((-found.centre, found.error), abs=1e-12)


@pytest.mark.parametrize("pairs", [6, 12, 60])
def test_the_interval_covers_the_truth_under_heavy_tails(pairs):
    draws = stats.t.rvs(2, size=(1000, pairs), random_state=0) * 0.03
    missed = sum(
        not low <= 0 <= high
        for low, high in (Estimate.of(list(it)).interval(0.025) for it in draws)
    )
    assert missed < 70


def test_a_side_gains_nothing_from_having_more_samples():
    assert pair_ratio([[2.0]], [[2.0, 1.0]]) == 0


def gate(changes, chance, terms):
    trials = {str(at): Trial(str(at), Listed("", ""), Listed("", "")) for at in range(len(changes))}

    def measure(pairs):
        for name, count in pairs.items():
            noise = (chance.gauss(0, 0.3 if chance.random() < 0.1 else 0.03) for _ in range(count))
            passes = [[[[1.0]], [[(1 + changes[int(name)]) * math.exp(it)]]] for it in noise]
            trials[name] = absorb(trials[name], Timing(passes, 0.025 * count))
        return 0.025 * sum(pairs.values())

    spent = 0
    while pairs := stages.screening_pairs(list(trials.values()), terms, spent):
        spent += measure(pairs)
    pairs, alpha = stages.confirming_pairs(list(trials.values()), terms, 1, spent)
    trials |= {name: replace(trials[name], alpha=alpha) for name in pairs}
    return [
        verdicts.judge_trial(it, terms).verdict for it in (measure(pairs), *trials.values())[1:]
    ]


def test_a_slowdown_of_5_percent_is_named_and_its_neighbours_are_not():
    chance = random.Random(0)
    gates = [gate([0.05, *[0] * 9], chance, GateTerms()) for _ in range(100)]
    assert sum(found[0] == "regressed" for found in gates) >= 90
    assert not any("regressed" in found[1:] for found in gates)


def test_cases_right_at_the_threshold_seldom_fail_a_gate():
    chance = random.Random(1)
    assert sum("regressed" in gate([0.02] * 10, chance, GateTerms()) for _ in range(100)) <= 4


def test_a_clear_suspect_that_cannot_be_confirmed_does_not_pass():
    assert gate([1.0], random.Random(2), GateTerms(budget=0.15)) == ["unmeasured"]


def trial(name, ratios, pair_seconds=0.01):
    passes = [[[[1.0]], [[ratio]]] for ratio in ratios]
    blank = Trial(name, Listed("", ""), Listed("", ""))
    return absorb(blank, Timing(passes, pair_seconds * len(ratios)))


def test_each_clear_suspect_gets_its_few_pairs_before_any_gets_more():
    trials = [trial(name, [1.5, 1.51, 1.49, 1.5] * 2, 1) for name in "ab"]
    pairs, _ = stages.confirming_pairs(trials, GateTerms(budget=40), 1, spent=16)
    assert min(pairs.values()) >= stages.LEAST_CONFIRMING and len(pairs) == 2


def test_a_clear_improvement_is_not_called_unchanged_for_want_of_time():
    faster = trial("a", [0.72, 0.73, 0.74, 0.73])
    assert verdicts.judge_trial(faster, GateTerms()).verdict == "improved"


def test_a_case_that_seems_far_slower_does_not_pass_on_pairs_that_disagree():
    assert verdicts.judge_trial(trial("a", [1, 90, 2, 60]), GateTerms()).verdict == "unmeasured"


def test_a_burst_of_noise_that_looked_glaring_goes_back_to_screening():
    (suspect,) = stages.advance_glaring([trial("a", [9])], GateTerms(), 1, spent=1)
    pairs = stages.glaring_pairs([suspect], GateTerms(), spent=1)["a"]
    calm = absorb(suspect, Timing([[[[1.0]], [[1.0]]]] * pairs))
    (cleared,) = stages.advance_glaring([calm], GateTerms(), 1, spent=2)
    assert stages.advance_glaring([cleared], GateTerms(), 1, spent=2) == []
    assert stages.screening_pairs([cleared], GateTerms(), spent=2) == {"a": 3}
