"""Machines against each other: who is ranked, on which cases, and on which scale."""

import pytest

from benchfleet.orchestrator.analysis import limits, speeds
from benchfleet.orchestrator.analysis.standings import standing
from benchfleet.orchestrator.analysis.twins import laggards
from benchfleet.orchestrator.model.speeds import Scope
from benchfleet.orchestrator.reports.speeds import left_out_note
from benchfleet.orchestrator.store import results
from benchfleet.orchestrator.store.database import Database
from support.latest_results import add

SIGMOID, GEMM_ALL = "unary/sigmoid/f32/3840", "matmul/gemm/f32/1024x1024x1024/threads=all"
READ_ALL = "bandwidth/read/64MiB/threads=all"


@pytest.fixture
def transaction():
    with Database() as database, database.writing() as opened:
        yield opened


def lab(cases_by_node):
    """Return speeds in which each node is faster than the one before it."""
    return {
        f"node-{number:02}": dict.fromkeys(cases, 1.0 + number)
        for number, cases in enumerate(cases_by_node)
    }


def scores(transaction, work, scope=Scope.CORE):
    found = speeds.standings(results.find(transaction), scope)[work].scores
    return {node: score / found["a"] for node, score in found.items()}


@pytest.mark.parametrize("shared", ["a", "ab", "abc", "abcdefgh"])
@pytest.mark.parametrize("extra", ["z", "uvwxyz"])
def test_extra_cases_on_some_nodes_leave_nobody_out(shared, extra):
    for having in range(1, 8):
        stands = standing(lab([shared + extra] * having + [shared] * (12 - having)))
        assert (len(stands.scores), stands.cases) == (12, set(shared))
        assert max(stands.scores, key=stands.scores.get) == "node-11"


def test_a_node_that_lacks_one_case_of_three_is_ranked():
    assert len(standing(lab(["abc"] * 11 + ["ab"])).scores) == 12


@pytest.mark.parametrize("own", ["a", "", "mnopqrstuvwxyz"])
def test_a_node_with_too_few_shared_cases_is_named_and_spoils_nothing(own):
    stands = standing(lab([own] + ["abcdef"] * 3))
    assert (stands.unranked, len(stands.cases)) == (("node-00",), 6)
    assert "node-00 from unary" in left_out_note({"unary": stands.unranked})


def test_nodes_that_share_nothing_are_all_named():
    stands = standing(lab(["ab", "cd"]))
    assert (stands.scores, stands.unranked) == ({}, ("node-00", "node-01"))


def test_a_baseline_with_few_cases_is_not_left_out():
    assert len(standing(lab(["a"] + ["abcdef"] * 3), baseline="node-00").scores) == 4


@pytest.mark.parametrize("stored", [{"bare": True}, {"units": ["bytes/s"]}])
def test_a_result_without_the_others_rate_is_compared_by_its_time(transaction, stored):
    add(transaction, "a", [SIGMOID], units=["elements/s"])
    add(transaction, "b", [SIGMOID], 0.5, **stored)
    found = results.find(transaction)
    assert scores(transaction, "unary")["b"] == pytest.approx(0.5)
    for compared in (
        speeds.against_baseline(found, "a"),
        speeds.by_feature(found, "sve", {"b"}),
    ):
        assert [row.value for row in compared.rows] == [pytest.approx(0.5)]
    twins = {row.of: row.value for row in speeds.among_twins(found, Scope.CORE).rows}
    assert twins["b"] / twins["a"] == pytest.approx(0.5)
    assert laggards(found)["b"].slowdown == pytest.approx(1)


def test_times_are_not_compared_where_the_work_grows_with_the_cores(transaction):
    add(transaction, "a", [READ_ALL, GEMM_ALL])
    add(transaction, "b", [READ_ALL, GEMM_ALL], cores=8)
    add(transaction, "c", [READ_ALL, GEMM_ALL], cores=16, bare=True)
    assert scores(transaction, "bandwidth", Scope.MACHINE) == pytest.approx({"a": 1, "b": 2})
    assert scores(transaction, "matmul", Scope.MACHINE) == pytest.approx({"a": 1, "b": 2, "c": 4})
    note = left_out_note(speeds.against_baseline(results.find(transaction), "a").unranked)
    assert "c from bandwidth per machine" in note


def test_imported_cases_on_all_cores_stay_out_of_the_speed_per_core(transaction):
    add(transaction, "a", [SIGMOID, f"{SIGMOID}/threads=all"], bare=True)
    add(transaction, "b", [SIGMOID, f"{SIGMOID}/threads=all"], cores=16, bare=True)
    assert scores(transaction, "unary")["b"] == pytest.approx(1)


def test_thread_scaling_keeps_to_one_unit_and_to_known_thread_counts(transaction):
    add(transaction, "a", [SIGMOID])
    add(transaction, "a", [f"{SIGMOID}/threads=2"], units=["elements/s"])
    add(transaction, "a", [f"{SIGMOID}/threads=4"], units=["bytes/s"])
    add(transaction, "a", [f"{SIGMOID}/threads=all"], threads=None)
    assert limits.speedups(results.find(transaction)) == {SIGMOID: pytest.approx({1: 1, 2: 2})}


def test_levels_are_compared_on_one_scale(transaction):
    add(transaction, "a", [SIGMOID], 8)
    add(transaction, "a", [f"{SIGMOID}/isa=scalar"], bare=True)
    rows = speeds.by_level(results.find(transaction), ["scalar", "avx2"], None).rows
    assert {row.of: row.value for row in rows} == pytest.approx({"scalar": 1, "avx2": 8})
