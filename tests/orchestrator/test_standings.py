"""Machines against each other: who is ranked, on which cases, and on which scale."""

import itertools
import random
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from benchfleet.kernels import catalog
from benchfleet.orchestrator.analysis import limits, speeds
from benchfleet.orchestrator.analysis.ranked_cases import built_in_cases
from benchfleet.orchestrator.jobs import KernelRun
from benchfleet.orchestrator.model.speeds import Scope
from benchfleet.orchestrator.store import results
from benchfleet.orchestrator.store.database import Database
from support.latest_results import add, add_project
from support.simulation import lab_of
from support.uneven_lab import GEMM, MAPS, PRODUCTS, SIGMOID

QUICK = catalog.profile_patterns("quick")
ON_ALL_CORES = [name for name in QUICK if name.endswith("/threads=all")]
PEAKS = [f"matmul/peak/{name}" for name in ("f32", "add", "divide")]


@pytest.fixture
def transaction():
    with Database() as database, database.writing() as opened:
        yield opened


@pytest.fixture
def machines(transaction):
    return lab_of(SimpleNamespace(reading=lambda: nullcontext(transaction))).machines


def ranking(machines, work, scope=Scope.CORE):
    found = machines.standings(machines.latest(), scope)
    return next(standing for standing in found if standing.work == work)


def test_matmul_is_ranked_on_products_and_two_machines_against_each_other(transaction, machines):
    for node, product, peak in (("a", 1.07, 9), ("b", 1.5, 1)):
        add(transaction, node, PRODUCTS, product)
        add(transaction, node, PEAKS, peak)
    add(transaction, "only-peaks", PEAKS, 0.1)
    matmul = ranking(machines, "matmul")
    assert (matmul.cases, matmul.leaders, matmul.median) == (PRODUCTS, ["b"], "a")
    assert matmul.scores == pytest.approx({"b": 1.5 / 1.07, "a": 1})
    assert matmul.unranked == {"only-peaks": "missing all of them"}


def test_a_quick_run_has_every_case_that_a_ranking_needs():
    quick = KernelRun().cases({"performance": 4}, 1, gpus=2, installed=("torch", "triton"))
    for case, scope in itertools.product(quick, Scope):
        needed = built_in_cases(SimpleNamespace(suite=case.suite, params=case.params), scope)
        assert needed and set(needed) <= set(map(str, quick)), case
        assert not any("peak" in name for name in needed)


@pytest.mark.parametrize("seed", range(4))
def test_no_machine_changes_how_two_others_stand(transaction, machines, seed):
    draw, names = random.Random(seed), "abcdef"
    for node in names:
        for case in (*PEAKS, *PRODUCTS, *MAPS):
            if draw.random() < 0.9:
                add(transaction, node, [case], draw.uniform(0.5, 2), bare=draw.random() < 0.2)
    for project, revision, node in itertools.product(("zip", "tar"), ("r1", "r2", "r3"), names):
        cases = [case for case in "xyz" if draw.random() < 0.85]
        seconds = {case: draw.uniform(1, 3) if draw.random() < 0.95 else None for case in cases}
        if seconds and draw.random() < 0.6:
            add_project(transaction, node, revision, seconds, project)
    latest, ratios = machines.latest(), {}
    for size in range(2, len(names) + 1):
        for lab in itertools.combinations(names, size):
            found = machines.standings([row for row in latest if row.node in lab], Scope.CORE)
            for standing in found:
                for first, second in itertools.combinations(sorted(standing.scores), 2):
                    ratio = standing.scores[first] / standing.scores[second]
                    ratios.setdefault((standing.work, first, second), {})[lab] = ratio
    assert {work for work, *_ in ratios} >= {"matmul", "unary", "zip", "tar"}
    for (_, *pair), by_lab in ratios.items():
        assert list(by_lab.values()) == pytest.approx([by_lab[tuple(pair)]] * len(by_lab))


@pytest.mark.parametrize(("status", "reason"), [("wrong", "broken on"), ("skipped", "skipped")])
def test_a_machine_without_a_value_is_named_with_the_cause(transaction, machines, status, reason):
    for node in "abc":
        add(transaction, node, PRODUCTS)
    add(transaction, "c", [GEMM], status=status, value=None)
    assert ranking(machines, "matmul").unranked == {"c": f"{reason} {GEMM}"}


def test_a_project_is_ranked_on_the_cases_that_two_machines_share(transaction, machines):
    add_project(transaction, "a", "r1", {"x": 1, "y": 1, "only here": 9})
    add_project(transaction, "b", "r1", {"x": 2, "y": 8})
    add_project(transaction, "c", "r1", {"x": 0.1})
    found = ranking(machines, "zip")
    assert (found.cases, found.unranked) == (["x", "y"], {"c": "missing y"})
    assert found.scores == pytest.approx({"a": 4, "b": 1})


def rankings(machines):
    found = machines.rankings(machines.latest(), Scope.CORE)
    return {standing.title: standing.scores for standing in found}


def test_the_fastest_machine_is_still_ranked_when_slower_ones_run_ahead(transaction, machines):
    for node, seconds in (("a", 4), ("b", 8), ("c", 1)):
        add_project(transaction, node, "r1", {"x": seconds})
    for node, seconds in (("a", 4), ("b", 2)):
        add_project(transaction, node, "r2", {"x": seconds})
    assert rankings(machines) == {
        "zip": pytest.approx({"b": 2, "a": 1}),
        "zip at r1": pytest.approx({"c": 4, "a": 1, "b": 0.5}),
    }
    add_project(transaction, "c", "r2", {"x": 1})
    add_project(transaction, "slow and behind", "r1", {"x": 99})
    assert list(rankings(machines)) == ["zip"]


def test_machines_with_cases_of_their_own_are_ranked_on_the_common_ones(transaction, machines):
    for node, seconds, special in (("a", 1, "avx"), ("b", 2, "avx"), ("c", 4, "neon")):
        add_project(transaction, node, "r1", {"x": seconds, "y": seconds, special: 1})
    add_project(transaction, "d", "r1", {"x": 8, "y": 8, "neon": 1})
    add_project(transaction, "one case", "r1", {"x": 0.1})
    assert rankings(machines) == {
        "zip": {},
        "zip on 2 common cases": pytest.approx({"a": 4, "b": 2, "c": 1, "d": 0.5}),
    }


def test_machines_with_no_revision_in_common_are_told_their_revisions(transaction, machines):
    add_project(transaction, "a", "r1", {"x": 1})
    add_project(transaction, "b", "r2", {"x": 2})
    assert rankings(machines) == {"zip": {}}
    assert ranking(machines, "zip").unranked["b"].endswith("at revision r2")


def test_another_version_of_the_kernels_is_named(transaction, machines):
    add(transaction, "a", [*PRODUCTS, SIGMOID], 2, environment={"kernels": "new"})
    add(transaction, "a", [f"{SIGMOID}/isa=scalar"], environment={"kernels": "old"})
    add(transaction, "b", PRODUCTS, environment={"kernels": "old"})
    lab = lab_of(SimpleNamespace(reading=lambda: nullcontext(transaction)))
    status = lab.nodes.status()
    assert not status.problems
    assert not machines.by_level(status.nodes[0], machines.latest(["a"])).rows
    warning = ranking(machines, "matmul").warning
    assert warning.endswith("a with new; b with old.")
    assert machines.headlines(status.latest)[1] == [warning]
    add(transaction, "b", PRODUCTS, environment={"kernels": "new"})
    assert not ranking(machines, "matmul").warning


@pytest.mark.parametrize("stored", [{"bare": True}, {"units": ["bytes/s"]}])
def test_a_result_without_the_others_rate_is_compared_by_time(transaction, machines, stored):
    add(transaction, "a", MAPS, units=["elements/s"])
    add(transaction, "b", MAPS, 0.5, **stored)
    found = [ranking(machines, "unary")]
    assert found[0].scores == pytest.approx({"a": 2, "b": 1})
    for compared in (speeds.against_baseline(found, "a"), speeds.by_feature(found, "sve", {"b"})):
        assert [row.value for row in compared.rows] == [pytest.approx(0.5)]


def test_times_are_not_compared_where_the_work_grows_with_the_cores(transaction, machines):
    add(transaction, "a", ON_ALL_CORES)
    add(transaction, "b", ON_ALL_CORES, cores=8)
    add(transaction, "c", ON_ALL_CORES, cores=16, bare=True)
    bandwidth, matmul = (ranking(machines, work, Scope.MACHINE) for work in ("bandwidth", "matmul"))
    assert bandwidth.scores == pytest.approx({"b": 2, "a": 1})
    assert "no comparable value" in bandwidth.unranked["c"]
    assert matmul.scores == pytest.approx({"c": 2, "b": 1, "a": 0.5})
    assert matmul.cores_used == {"a": 4, "b": 8}


def test_a_result_on_all_cores_is_not_set_against_the_limit_of_fewer(transaction, machines):
    lab = lab_of(SimpleNamespace(reading=lambda: nullcontext(transaction)))

    def limit_of_gemm():
        rows = lab.results.with_limits(machines.latest()).rows
        return next(row.limit for row in rows if row.case == f"{GEMM}/threads=all")

    add(transaction, "a", QUICK)
    assert (before := limit_of_gemm())
    add(transaction, "a", ["bandwidth/read/16KiB/threads=all"], cores=1)
    assert limit_of_gemm() == before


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
