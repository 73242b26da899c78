"""What Fleet, Machine and Compare say of small made-up labs."""

import re
from dataclasses import replace

import pytest
import streamlit as st
from streamlit.testing.v1 import AppTest

from benchfleet.agent.machine.model import CoreType
from benchfleet.agent.machine.probe import host_name
from benchfleet.kernels import catalog
from benchfleet.orchestrator.store import nodes
from benchfleet.orchestrator.store.database import Database
from support.latest_results import add, add_project, join
from support.simulation import machine
from support.uneven_lab import GEMM, MAPS, PEAKS, PRODUCTS, READS, SIGMOID


@pytest.fixture(autouse=True)
def _forget_the_database():
    yield
    st.cache_resource.clear()


def page(name, **query):
    script = f"from benchfleet.dashboard import frame; frame.draw({name!r})"
    app = AppTest.from_string(script, default_timeout=120)
    app.query_params.update(query)
    assert not app.run().exception, app.exception
    return app


def words(app):
    """Return a page's text, with a space in place of each HTML tag."""
    kinds = ("subheader", "caption", "info", "warning", "error")
    plain = (element.value.replace("\\", "") for kind in kinds for element in app.get(kind))
    tables = (re.sub(r"(<[^>]*>\s*)+", " ", element.proto.body) for element in app.get("html"))
    return "\n".join([*plain, *tables])


def test_two_machines_are_set_against_each_other_and_a_third_is_told_what_it_lacks():
    with Database() as database, database.writing() as transaction:
        add(transaction, "slow", PRODUCTS, hardware=machine("Slow"))
        add(transaction, "fast", PRODUCTS, 1.5)
        add(transaction, "odd", [GEMM, *PEAKS], 9, hardware=machine("Odd"))
    shown = words(page("fleet"))
    assert "Fastest at matmul fast 1.50× as fast as slow Not ranked: odd" in shown
    assert f"{', '.join(PRODUCTS)}. Not ranked: odd (missing {PRODUCTS[1]})." in shown
    assert "To measure them: benchfleet run --built-in" in shown
    assert "median" not in shown


def test_figures_for_all_cores_that_ran_on_fewer_are_marked_after_the_limit_is_lifted():
    on_all_cores = [name for name in catalog.profile_patterns("quick") if "threads=all" in name]
    with Database() as database, database.writing() as transaction:
        for node in "ab":
            add(transaction, node, on_all_cores)
        add(transaction, "a", [f"{GEMM}/threads=all"], cores=1)
    assert "Not on all its cores: a" in words(page("fleet", scope="per machine"))
    for app in (page("fleet", figures="rates"), page("machine", node="a")):
        assert "a ran 1 case for all cores on 1 core" in words(app)


def test_fleet_names_the_fastest_machine_though_it_is_a_revision_behind():
    with Database() as database, database.writing() as transaction:
        for revision, seconds in (("r1", {"a": 4, "b": 8, "c": 1}), ("r2", {"a": 4, "b": 2})):
            for node, value in seconds.items():
                add_project(transaction, node, revision, {"x": value})
    shown = words(page("fleet"))
    assert "Fastest at zip b 2.00× as fast as a At r2 Not ranked: c" in shown
    assert "Fastest at zip at r1 c 4.00× as fast as a" in shown
    assert words(page("machine", node="c")).count("not measured yet") == 1


def test_rates_sort_by_the_rate_that_is_shown():
    with Database() as database, database.writing() as transaction:
        for node, gemm, blas in (("a", 1, 9), ("b", 2, 1)):
            add(transaction, node, [GEMM], gemm, hardware=machine(node))
            add(transaction, node, PRODUCTS[1:], blas, hardware=machine(node))
    by_ratio, by_rate = (
        re.findall(r"(\w) standalone", words(page("fleet", **query)))
        for query in ({"sort": "matmul"}, {"figures": "rates", "sort": "f32 gemm, one core"})
    )
    assert (by_ratio, by_rate) == (["a", "b"], ["b", "a"])


def test_machine_opens_on_a_node_that_has_limits_to_show():
    with Database() as database, database.writing() as transaction:
        nodes.register(transaction, host_name(), machine())
        nodes.register(transaction, "a-idle", machine())
        add(transaction, "z-measured", READS)
    assert page("machine").selectbox[0].value == "z-measured"
    with Database() as database, database.writing() as transaction:
        add(transaction, host_name(), READS)
    assert page("machine").selectbox[0].value == host_name()


def test_compare_looks_past_the_fullest_machines_if_those_share_nothing(monkeypatch):
    monkeypatch.setattr("benchfleet.orchestrator.analysis.pairs_to_compare._LIKELY", 2)
    with Database() as database, database.writing() as transaction:
        for node, cases in {"a": READS, "b": PEAKS, "c": [GEMM], "d": [GEMM]}.items():
            add(transaction, node, cases, hardware=machine(node))
    app = page("compare", what="machines")
    assert (app.selectbox[0].value, app.multiselect[0].value) == ("c", ["d"])


def test_a_machine_whose_cases_all_failed_says_so():
    with Database() as database, database.writing() as transaction:
        cases = [*READS, *PEAKS, *PRODUCTS, "bandwidth/latency/16KiB"]
        add(transaction, "a", cases, status="failed", value=None, rates={}, reason="it crashed")
    shown = words(page("machine"))
    assert "Broken: 10 of its 10 cases" in shown and "it crashed" in shown
    assert "not measured yet" not in shown


def test_one_cores_figures_stay_under_one_cores_chart():
    plain = machine()
    cores = (CoreType("Example", 4, caches={"l1d": 32 << 10, "l2": 1 << 20}),)
    with Database() as database, database.writing() as transaction:
        hardware = replace(plain, cpu=replace(plain.cpu, core_types=cores))
        add(transaction, "a", catalog.profile_patterns("quick"), hardware=hardware)
    one_core, all_cores = words(page("machine")), words(page("machine", scope="per machine"))
    assert "Read curve of a" in one_core and "f32 peak, 10.0 GFLOP/s" in one_core
    assert "Read curve of a" not in all_cores and "f32 peak, 40.0 GFLOP/s" in all_cores


def test_each_view_of_compare_opens_on_machines_that_have_something_to_show():
    with Database() as database, database.writing() as transaction:
        add(transaction, "a-alone", [*READS, *PEAKS], hardware=machine("Wide", ("avx512f",)))
        add(transaction, "b", MAPS, hardware=machine("Old", ("sse4.2",)))
        add(transaction, "c", [*MAPS, f"{SIGMOID}/isa=scalar"])
    views = [page("compare", what=what) for what in ("machines", "a feature", "instruction sets")]
    assert all(view.get("vega_lite_chart") for view in views)
    assert (views[0].selectbox(key="url:baseline").value, views[0].multiselect[0].value) == (
        "b",
        ["c"],
    )
    assert "no other machine" in words(page("compare", what="machines", baseline="a-alone"))


def test_a_fleet_that_has_measured_nothing_gets_no_all_clear():
    with Database() as database, database.writing() as transaction:
        join(transaction, "a", "b")
    app = page("fleet")
    assert "Nothing is measured yet on a, b" in app.info[0].value
    assert not any("nothing needs attention" in message.value for message in app.success)
