"""The engine's real loop under a gate's stopping rule, on made-up timings."""

import math

import pytest

from benchfleet.agent.engine.messages import CaseRequest, CaseTiming, SuiteCase
from benchfleet.agent.measure.messages import Measurement, Reading, Status
from benchfleet.agent.measure.process import Refused
from benchfleet.agent.metrics import TIME
from benchfleet.orchestrator.analysis.judging import judge_trial
from benchfleet.orchestrator.analysis.stopping import UntilDecided
from benchfleet.orchestrator.analysis.trials import add_pairs
from benchfleet.orchestrator.model.verdicts import GateSettings, Pair, Trial
from support.made_up_suites import gate


def case(change=0.0, noise=0.0, seconds=0.001):
    """One process in ten has ten times the noise."""

    def run(process):
        spread = noise * (10 if process.chance.random() < 0.1 else 1)
        factor = math.exp(process.chance.gauss(0, spread))
        return seconds * factor * (1 + change * process.is_head)

    return run


def verdicts(found):
    return {name: row.verdict for name, row in found.cases.items()}


def test_a_slowdown_of_5_percent_is_named_and_its_neighbours_are_not():
    cases = {"slow": case(0.05, 0.02)} | {str(number): case(0, 0.02) for number in range(4)}
    gates = [verdicts(gate(cases, seed)) for seed in range(30)]
    assert sum(found.pop("slow") == "regressed" for found in gates) >= 29
    assert not any({"regressed", "unmeasured"} & {*found.values()} for found in gates)


def test_cases_right_at_the_threshold_seldom_fail_a_gate():
    cases = {str(number): case(0.02, 0.02) for number in range(3)}
    gates = (verdicts(gate(cases, seed, budget=3)) for seed in range(40))
    assert sum("regressed" in found.values() for found in gates) <= 1


def test_a_quiet_case_takes_six_replicates_though_the_first_side_gains():
    found = gate({"a": lambda process: 0.001 * (0.96 if process.is_first else 1)})
    assert found.cases["a"].verdict == "unchanged" and found.cases["a"].pairs < 20
    assert gate({"a": case()}).cases["a"].pairs == 6


def test_a_larger_budget_decides_more_and_is_used_to_its_end():
    cases = {"noisy": case(0, 0.05)}
    assert verdicts(gate(cases, budget=0.1)) == {"noisy": "unmeasured"}
    assert verdicts(gate(cases, budget=100)) == {"noisy": "unchanged"}

    found = gate_near_the_threshold(0.001, budget=25)
    assert 25 <= found.seconds <= 26


def gate_near_the_threshold(seconds, **settings):
    turns = (number // 2 for number in range(10**9))

    def hovering(process):
        return seconds * (1 + process.is_head * (0.01 if next(turns) % 4 < 2 else 0.03))

    found = gate({"steady": case(), "near": hovering}, **settings)
    assert found.cases["near"].verdict == "inconclusive" and found.outcome.passed
    return found


def test_without_a_budget_a_case_that_passes_either_way_gets_150_pairs_or_a_minute():
    assert gate_near_the_threshold(0.001).cases["near"].pairs == 150
    assert 60 <= gate_near_the_threshold(0.2).seconds <= 63


def test_a_small_change_whose_interval_never_narrows_does_not_take_the_whole_budget():
    def two_speeds(process):
        factor = 1.14 if process.chance.random() < 0.27 else 1.015
        return 0.001 * (factor if process.is_head else 1) * process.chance.gauss(1, 0.006)

    gates = [gate({"a": two_speeds}, seed) for seed in range(3)]
    assert max(len(found.trials["a"].pairs) for found in gates) == 600


def test_a_suite_that_is_noisy_throughout_is_still_decided_without_a_budget():
    found = gate({str(number): case(0, 0.015) for number in range(60)})
    assert set(verdicts(found).values()) == {"unchanged"} and found.seconds > 15


def test_a_large_suite_needs_no_budget_but_keeps_to_one_that_is_given():
    cases = {str(number): case(seconds=0.2) for number in range(200)}
    found = gate(cases)
    assert set(verdicts(found).values()) == {"unchanged"} and found.seconds > 900
    assert gate(cases, budget=600).seconds < 610


def test_the_default_budget_ends_ten_minutes_after_the_fewest_pairs():
    assert 600 < gate_near_the_threshold(0.2, strict=True).seconds < 615


def test_a_slow_noisy_case_is_not_starved_by_many_that_would_pass_undecided():
    cases = {str(number): case(0.0199, 0.003, 0.05) for number in range(30)}
    cases["slow"] = lambda process: 0.3 * process.chance.gauss(1, 0.1)
    gates = [gate(cases, seed, budget=300) for seed in range(4)]
    assert not any(found.cases["slow"].verdict == "unmeasured" for found in gates)


def test_a_suspect_that_cannot_be_confirmed_does_not_pass():
    found = gate({"a": case(1.0)}, budget=0.13)
    assert "looks worse" in found.cases["a"].reason and not found.outcome.passed


def test_an_improvement_is_confirmed_or_says_that_it_is_not():
    assert gate({"a": case(-0.3)}).cases["a"].reason is None
    hurried = gate({"a": case(-0.3)}, budget=0.11).cases["a"]
    assert hurried.verdict == "improved" and "too few pairs" in hurried.reason


def test_a_slow_case_makes_one_call_in_each_process_once_its_calls_prove_alike():
    found = gate({"a": case(0.5, seconds=5)})
    assert found.cases["a"].verdict == "regressed"
    assert found.seconds == pytest.approx(12.5 * (2 + found.cases["a"].pairs))


@pytest.mark.parametrize(("base", "head"), [(0.5, 0.525), (0.5, 0.6), (0.45, 0.5)])
def test_a_slowdown_in_only_the_later_calls_of_a_slow_case_is_convicted(base, head):
    def run(process):
        return {"first_call": 0.5, "time": head if process.is_head else base}

    row = gate({"a": run}).cases["a"]
    assert (row.verdict, row.change) == ("regressed", pytest.approx(head / base - 1))


def test_a_rows_two_figures_go_with_its_change_though_one_call_was_as_fast_as_before():
    listed, settings = SuiteCase("a", "s"), GateSettings()
    turns = [[1], [1], [1]], [[1], [2], [2]]
    replicate = [Measurement(readings=[Reading(TIME, side)]) for side in turns]
    timing = CaseTiming(CaseRequest((listed, listed)), replicates=[replicate] * 10)
    row = judge_trial(add_pairs(Trial("a", listed, listed), timing), settings).case
    assert (row.base, row.head, row.change) == (1, 2, pytest.approx(1))


def test_a_head_of_which_some_processes_are_far_slower_is_convicted():
    heads = iter(range(10**9))

    def sometimes(process):
        return 0.004 if process.is_head and next(heads) % 10 == 3 else 0.001

    row = gate({"a": sometimes}).cases["a"]
    assert (row.verdict, row.basis, row.change) == ("regressed", "slow processes", pytest.approx(3))


def test_one_far_slower_process_only_delays_clearing():
    heads = iter(range(10**9))
    row = gate({"a": lambda process: 0.004 if process.is_head and not next(heads) else 0.001})
    assert (row.cases["a"].verdict, row.cases["a"].pairs) == ("unchanged", 30)


@pytest.mark.parametrize(
    ("reading", "basis"),
    [("mean", "mean"), ("first_call", "first call"), ("real_time", "real time")],
)
def test_a_hidden_cost_is_convicted_by_the_same_test(reading, basis):
    def hidden(process):
        return {"time": 0.001, reading: 0.05 if process.is_head else 0.001}

    found = gate({"a": hidden, "b": case()}, watch_mean=True)
    assert (found.cases["a"].verdict, found.cases["a"].basis) == ("regressed", basis)
    assert sum(bool(pair.mean) for pair in found.trials["b"].pairs) == 1


def test_a_small_regression_does_not_hide_a_large_one_in_real_time():
    def sleeps(process):
        time, real_time = (0.00105, 0.0016) if process.is_head else (0.001, 0.001)
        return {"time": time, "real_time": real_time}

    found = gate({"a": sleeps}).cases["a"]
    assert found.verdict == "regressed" and "its real time shows +60%" in found.reason


def test_no_budget_lets_a_case_pass_whose_mean_has_looked_worse():
    def stalls(process):
        return {"time": 0.001, "mean": 0.002 if process.is_head else 0.001}

    gates = [
        gate({"a": stalls}, lanes=lanes, watch_mean=True, budget=hundredths / 100)
        for lanes in (1, 2)
        for hundredths in range(2, 50, 2)
    ]
    assert not any(found.outcome.passed for found in gates)
    rows = [found.cases["a"] for found in gates]
    assert any((row.basis, row.pairs, row.change) == ("mean", 1, 1) for row in rows)


def test_a_suspect_goes_first_unless_its_slowdown_is_allowed():
    def trial(name, pairs, ratio):
        listed, pair = SuiteCase(name, name), Pair(ratio, (1, math.exp(ratio)))
        return Trial(name, listed, listed, pairs=(pair,) * pairs, has_run=True)

    trials = trial("quiet", 4, 0), trial("suspect", 6, 0.5)
    for allow, first in (((), "suspect"), (("suspect",), "quiet")):
        rule = UntilDecided({trial.key: trial for trial in trials}, GateSettings(allow=allow))
        assert rule.cases[0].case.name == first


def test_a_first_call_that_only_the_first_case_of_a_process_pays_is_convicted():
    def fills_cache(process):
        pays = process.is_head and not process.earlier_cases
        return {"time": 0.001, "first_call": 0.05 if pays else 0.001}

    found = gate({str(number): fills_cache for number in range(8)})
    assert {row.basis for row in found.cases.values() if row.verdict == "regressed"} == {
        "first call"
    }


def shared_pairs(found, name):
    return sum(pair.shared for pair in found.trials[name].pairs)


def test_lanes_take_only_the_cases_that_can_share_after_two_replicates_alone():
    found = gate({"a": case(), "port": lambda _: {"time": 0.001, "can_share": False}}, lanes=2)
    assert (shared_pairs(found, "a"), shared_pairs(found, "port")) == (4, 0)
    assert set(verdicts(found).values()) == {"unchanged"}


def test_a_case_that_fails_only_beside_another_is_judged_alone():
    def collides(process):
        if process.is_shared:
            raise Refused(Status.FAILED, "address in use")
        return 0.001

    found = gate({"a": collides}, lanes=2)
    assert (found.cases["a"].verdict, shared_pairs(found, "a")) == ("unchanged", 0)


@pytest.mark.parametrize("crowding", [1, 2])
@pytest.mark.parametrize(
    ("alone", "shared", "verdict"), [(0.1, 0, "regressed"), (0, 0.1, "unchanged")]
)
def test_lanes_can_neither_hide_a_slowdown_nor_make_one(alone, shared, verdict, crowding):
    def contends(process):
        change, factor = (shared, crowding) if process.is_shared else (alone, 1)
        return 0.001 * factor * (1 + change * process.is_head)

    row = gate({"a": contends}, lanes=2).cases["a"]
    assert (row.verdict, row.change) == (verdict, pytest.approx(alone, abs=1e-9))
