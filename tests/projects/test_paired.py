"""The gate's statistics, on made-up pairs."""

import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchfleet.agent.measure.messages import Measurement, Reading
from benchfleet.agent.metrics import TIME
from benchfleet.agent.projects.messages import CaseRequest, CaseTiming, SuiteCase
from benchfleet.orchestrator.analysis import pass_rules
from benchfleet.orchestrator.analysis.paired import Estimate, pair_ratio
from benchfleet.orchestrator.analysis.stages import MIN_CONFIRMING, Planner, usual_spreads
from benchfleet.orchestrator.analysis.trials import add_pairs, judge_trial
from benchfleet.orchestrator.model.verdicts import GateSettings, Trial

CASE = SuiteCase("", "")


def timing(ratios, seconds=0):
    passes = [
        [Measurement(readings=[Reading(TIME, [[value]])]) for value in (1.0, ratio)]
        for ratio in ratios
    ]
    return CaseTiming(CaseRequest((CASE, CASE)), passes, seconds)


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=40))
def test_the_centre_is_scipys_trimmed_mean_and_swapping_sides_mirrors_it(ratios):
    share = (int(0.3 * (len(ratios) - 3)) + 0.01) / len(ratios)
    found, swapped = Estimate.of(ratios), Estimate.of([-ratio for ratio in ratios])
    assert found.centre == pytest.approx(stats.trim_mean(ratios, share), abs=1e-12)
    assert (swapped.centre, swapped.error) == pytest.approx((-found.centre, found.error), abs=1e-12)


@pytest.mark.parametrize("pairs", [6, 12, 60])
def test_the_interval_covers_the_truth_under_heavy_tails(pairs):
    draws = stats.t.rvs(2, size=(1000, pairs), random_state=0) * 0.03
    intervals = (Estimate.of(list(ratios)).interval(0.025) for ratios in draws)
    missed = sum(not low <= 0 <= high for low, high in intervals)
    assert missed < 70


def test_a_side_gains_nothing_from_having_more_samples():
    assert pair_ratio(Reading(TIME, [[2.0]]), Reading(TIME, [[2.0, 1.0]])) == 0


def gate(changes, chance, settings):
    blank = [Trial(str(number), CASE, CASE) for number in range(len(changes))]
    trials = {trial.key: trial for trial in blank}

    def measure(pairs):
        for key, count in pairs.items():
            noise = (chance.gauss(0, 0.3 if chance.random() < 0.1 else 0.03) for _ in range(count))
            ratios = [(1 + changes[int(key[0])]) * math.exp(error) for error in noise]
            trials[key] = add_pairs(trials[key], timing(ratios, 0.025 * count))
        return 0.025 * sum(pairs.values())

    spent = 0
    while pairs := Planner(settings, spent).screening_pairs(list(trials.values())):
        spent += measure(pairs)
    pairs, alpha = Planner(settings, spent).confirming_pairs(list(trials.values()))
    trials |= {key: replace(trials[key], alpha=alpha) for key in pairs}
    measure(pairs)
    return [judge_trial(trial, settings).verdict for trial in trials.values()]


def test_a_slowdown_of_5_percent_is_named_and_its_neighbours_are_not():
    chance = random.Random(0)
    gates = [gate([0.05, *[0] * 9], chance, GateSettings()) for _ in range(100)]
    assert sum(found[0] == "regressed" for found in gates) >= 90
    assert not any("regressed" in found[1:] for found in gates)


def test_cases_right_at_the_threshold_seldom_fail_a_gate():
    chance = random.Random(1)
    assert sum("regressed" in gate([0.02] * 10, chance, GateSettings()) for _ in range(100)) <= 4


def test_a_clear_suspect_that_cannot_be_confirmed_does_not_pass():
    assert gate([1.0], random.Random(2), GateSettings(budget=0.15)) == ["unmeasured"]


def trial(name, ratios, pair_seconds=0.01):
    return add_pairs(Trial(name, CASE, CASE), timing(ratios, pair_seconds * len(ratios)))


def test_each_clear_suspect_gets_its_few_pairs_before_any_gets_more():
    trials = [trial(name, [1.5, 1.51, 1.49, 1.5] * 2, 1) for name in "ab"]
    pairs, _ = Planner(GateSettings(budget=40), spent=16).confirming_pairs(trials)
    assert min(pairs.values()) >= MIN_CONFIRMING and len(pairs) == 2


def test_a_clear_improvement_is_not_called_unchanged_for_want_of_time():
    faster = trial("a", [0.72, 0.73, 0.74, 0.73])
    assert judge_trial(faster, GateSettings()).verdict == "improved"


def test_a_case_that_seems_far_slower_does_not_pass_on_pairs_that_disagree():
    case = judge_trial(trial("a", [1, 90, 2, 60]), GateSettings())
    assert pass_rules.apply([case], GateSettings())[0].verdict == "unmeasured"


def test_a_burst_of_noise_that_looked_glaring_goes_back_to_screening():
    (suspect,) = Planner(GateSettings(), spent=1).advance_glaring([trial("a", [9])])
    pairs = Planner(GateSettings(), spent=1).glaring_pairs([suspect])[suspect.key]
    calm = add_pairs(suspect, timing([1.0] * pairs))
    (cleared,) = Planner(GateSettings(), spent=2).advance_glaring([calm])
    assert Planner(GateSettings(), spent=2).advance_glaring([cleared]) == []
    assert (len(cleared.screening), cleared.confirming) == (1 + pairs, ())
    assert judge_trial(cleared, GateSettings()).verdict == "unchanged"


def test_half_again_as_slow_takes_a_handful_of_costly_pairs():
    planner = Planner(GateSettings(), spent=20)
    (suspect,) = planner.advance_glaring([trial("a", [1.52], pair_seconds=20)])
    assert planner.glaring_pairs([suspect]) == {suspect.key: 5}
    confirmed = add_pairs(suspect, timing([1.35, 1.7, 1.5, 1.4, 1.6]))
    assert judge_trial(confirmed, GateSettings()).verdict == "regressed"
    assert planner.advance_glaring([trial("a", [1.52])]) == []


def test_a_large_suite_spends_first_on_what_is_known_to_be_cheap_to_decide():
    unclear = [trial(str(number), [0.95, 1.05, 1.0, 1.01], pair_seconds=1) for number in range(30)]
    usual = usual_spreads([trial("7", [1.0, 1.01, 0.99, 1.0]), trial("8", [1.5, 0.6, 1.2, 0.8])])
    known = [replace(own, usual_spread=usual.get(own.key)) for own in unclear]
    order = [case for case, _ in Planner(GateSettings(), spent=120).screening_pairs(known)]
    assert order[0] == "7" and "8" not in order
